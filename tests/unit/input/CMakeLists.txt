strain_test(input
  SOURCES balance_test.cpp cache_test.cpp documents_test.cpp files_test.cpp io_test.cpp json_test.cpp privacy_test.cpp
          program_test.cpp sample.cpp sampler_test.cpp sft_test.cpp tasks_test.cpp
  LIBRARIES strain_config strain_tasks strain_remote strain_io strain_runtime strain_tokenizer
  NEEDS strain)
if(TARGET strain_parquet)
  target_sources(input_test PRIVATE parquet_test.cpp)
  # A program looks for the module in the lib folder beside its own.
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
  file(CREATE_LINK ../../lib/strain ${PROJECT_BINARY_DIR}/tests/lib/strain SYMBOLIC)
endif()
