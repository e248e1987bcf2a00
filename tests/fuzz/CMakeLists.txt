add_library(strain_test_readers STATIC readers.cpp)
target_link_libraries(strain_test_readers PRIVATE
  strain_config strain_data strain_jinja strain_launch strain_manifest strain_progress_file strain_restart strain_formats strain_stored_adapter strain_test_support)
strain_test(fuzz SOURCES readers_test.cpp LIBRARIES strain_test_readers)

# scripts/fuzz.sh builds it, with Clang.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE strain_test_readers)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
