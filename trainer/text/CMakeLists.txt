pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.35)
add_library(strain_text STATIC added_tokens.cpp character_map.cpp components.cpp description.cpp export.cpp
            normalizer.cpp pipeline.cpp sentencepiece.cpp settings.cpp spec.cpp tokenizer.cpp trie.cpp unigram.cpp)
target_link_libraries(strain_text PRIVATE strain_io PkgConfig::pcre2)
