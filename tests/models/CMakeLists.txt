strain_test(models
  SOURCES families_test.cpp loading_test.cpp published_test.cpp search_test.cpp
  LIBRARIES strain_checkpoint strain_generate strain_remote strain_io strain_tokenizer
  NEEDS strain PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
