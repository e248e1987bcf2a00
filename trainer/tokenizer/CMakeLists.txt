pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.35)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
add_library(strain_tokenizer STATIC
  characters.cpp json_view.cpp media_placeholders.cpp files/sentencepiece.cpp tokenizer.cpp
  files/class_overrides.cpp files/definition.cpp files/export.cpp files/settings.cpp files/stage_json.cpp
  files/vocabulary_files.cpp
  models/bpe.cpp models/mapped_model.cpp models/model.cpp models/trie.cpp models/unigram.cpp models/word_piece.cpp
  pipeline/added_tokens.cpp pipeline/character_map.cpp pipeline/decoder.cpp pipeline/metaspace.cpp
  pipeline/normalizer.cpp pipeline/pipeline.cpp pipeline/post_processor.cpp pipeline/pre_tokenizer.cpp
  pipeline/regex.cpp pipeline/step_limits.cpp)
target_link_libraries(strain_tokenizer PRIVATE strain_io PkgConfig::pcre2 PkgConfig::utf8proc)
