# These tests cover what differs from site to site: the processor, the release of Slurm and the network.

# These libraries imitate libfabric, aws-ofi-nccl (which links libfabric), and an NCCL plugin for another network.
add_library(fake_fabric SHARED fake_fabric.cpp)
add_library(fake_ofi_plugin MODULE fake_plugin.cpp)
add_library(fake_other_plugin MODULE fake_plugin.cpp)
target_link_libraries(fake_ofi_plugin PRIVATE fake_fabric)
target_link_options(fake_ofi_plugin PRIVATE LINKER:--no-as-needed)
set_target_properties(fake_fabric fake_ofi_plugin fake_other_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib SKIP_BUILD_RPATH ON)

strain_test(portability SOURCES network_test.cpp sites_test.cpp training_test.cpp
  LIBRARIES strain_test_cluster NEEDS fake_ofi_plugin fake_other_plugin inspect_fabric spank_strain strainctl)
add_executable(inspect_fabric inspect_fabric.cpp)
target_link_libraries(inspect_fabric PRIVATE strain_fabric)
# Where the trainer is not built, ./dev test-slurm supplies bin/strain and tests/bin/strain_on_stand_in.
if(STRAIN_TRAINER)
  add_dependencies(portability_test strain)
endif()
if(STRAIN_WITH_CUDA)
  add_dependencies(portability_test computing_cuda)
  file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/strain_on_stand_in USE_SOURCE_PERMISSIONS
    INPUT ${CMAKE_CURRENT_SOURCE_DIR}/strain_on_stand_in.sh)
endif()
