find_library(MPK_ONIGURUMA_LIBRARY onig REQUIRED)
# The archive is preferred, so that mpkc runs on a machine without the library.
find_library(MPK_UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)

mpk_library(MpkTokenizer
            SOURCES AddedTokens.cpp ByteAlphabet.cpp BytePairModel.cpp DeclaredTokens.cpp
                    Decoder.cpp Fields.cpp
                    Fragment.cpp Metaspace.cpp Normalizer.cpp Pattern.cpp PreTokenizer.cpp
                    Settings.cpp Tokenizer.cpp Unicode.cpp
            LINKS MpkSupport ${MPK_ONIGURUMA_LIBRARY} ${MPK_UTF8PROC_LIBRARY})
