# The tests of --deepspeed-report. The stand-in has the real library's name, in a folder of its own.
add_library(stand_in_nvml MODULE stand_in_nvml.cpp)
set_target_properties(stand_in_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib/nvml)

strain_test(usage SOURCES cluster_test.cpp meters_test.cpp report_test.cpp
  LIBRARIES strain_launch_sanitized strain_test_cluster
  NEEDS spank_strain stand_in_nvml strainctl)
