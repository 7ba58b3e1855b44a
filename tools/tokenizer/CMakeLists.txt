# The archives are preferred, so that mpkc runs on a machine without these libraries.
find_library(MPK_PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8 REQUIRED)
find_library(MPK_UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)

mpk_library(MpkTokenizer
            SOURCES AddedTokens.cpp ByteAlphabet.cpp BytePairModel.cpp DeclaredTokens.cpp
                    Decoder.cpp Fields.cpp
                    Fragment.cpp Metaspace.cpp Normalizer.cpp Pattern.cpp PreTokenizer.cpp
                    Settings.cpp Tokenizer.cpp Unicode.cpp
            LINKS MpkSupport ${MPK_PCRE2_LIBRARY} ${MPK_UTF8PROC_LIBRARY})
target_compile_definitions(MpkTokenizer PRIVATE PCRE2_CODE_UNIT_WIDTH=8)
