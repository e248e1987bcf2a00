find_package(ZLIB REQUIRED)
strain_test(tokenizer
  SOURCES auto_tokenizer_test.cpp refusal_test.cpp tokenizer_test.cpp
  LIBRARIES strain_remote strain_io strain_tokenizer ZLIB::ZLIB)
