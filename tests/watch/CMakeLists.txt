# The watch recognizes CUDA's runtime by its file name.
add_library(cudart_slow MODULE slow_device.cpp)
set_target_properties(cudart_slow PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

strain_test(watch
  SOURCES diagnosis_test.cpp hang_test.cpp stacks_test.cpp
  LIBRARIES strain_test_cluster strain_launch
  NEEDS cudart_slow spank_strain strainctl)
