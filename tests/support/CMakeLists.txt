add_library(strain_test_support STATIC main.cpp files.cpp process.cpp)
target_link_libraries(strain_test_support PUBLIC Catch2::Catch2 Threads::Threads)
set_source_files_properties(files.cpp PROPERTIES COMPILE_DEFINITIONS
  "STRAIN_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";STRAIN_PYTHON=\"${STRAIN_PYTHON}\"")
set_target_properties(strain_test_support PROPERTIES UNITY_BUILD OFF)
