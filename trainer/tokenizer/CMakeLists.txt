pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.35)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
add_library(strain_tokenizer STATIC
  added_tokens.cpp bpe.cpp character_map.cpp characters.cpp class_stages.cpp components.cpp convert.cpp decoder.cpp
  description.cpp export.cpp metaspace.cpp normalizer.cpp pipeline.cpp pre_tokenizer.cpp regex.cpp sentencepiece.cpp
  settings.cpp spec.cpp stages.cpp steps.cpp tokenizer.cpp trie.cpp unigram.cpp vocabulary.cpp word_piece.cpp)
target_link_libraries(strain_tokenizer PRIVATE strain_io PkgConfig::pcre2 PkgConfig::utf8proc)
