mpk_library(MpkVocabulary SOURCES Vocabulary.cpp LINKS MpkCompiler MpkTokenizer)
