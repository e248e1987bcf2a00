# These tests run inside the emulated node. Booting it takes a while, so one CTest test runs many cases.
add_executable(gpu_probe gpu_probe.cpp)
target_link_options(gpu_probe PRIVATE -static)  # it then starts faster under emulation

add_executable(machine_test clock_test.cpp placement_test.cpp yama_test.cpp usage_test.cpp)
target_link_libraries(machine_test PRIVATE strain_test_cluster strain_launch)
add_dependencies(machine_test gpu_probe spank_strain stand_in_nvml strainctl)

if(STRAIN_TRAINER)
  add_executable(memory_probe memory_probe.cpp)
  target_link_libraries(memory_probe PRIVATE strain_host_memory)
  target_sources(machine_test PRIVATE memory_test.cpp)
  add_dependencies(machine_test memory_probe)
endif()

if(TARGET dry_cuda AND STRAIN_PMIX)
  stand_in(guest_cuda guest_cuda.cpp)
  target_sources(machine_test PRIVATE device_test.cpp)
  add_dependencies(machine_test dry_cuda guest_cuda rank_probe)
endif()

set(in_machine ${PROJECT_SOURCE_DIR}/scripts/machine.sh machine_test --durations yes)
set(properties SKIP_RETURN_CODE 77 ENVIRONMENT MACHINE_BUILD=${PROJECT_BINARY_DIR})
add_test(NAME "machine: the short pass" COMMAND ${in_machine} "~[full]")
set_tests_properties("machine: the short pass" PROPERTIES ${properties} TIMEOUT 1200)
add_test(NAME "machine: the long pass" COMMAND ${in_machine} "[full]")
set_tests_properties("machine: the long pass" PROPERTIES ${properties} TIMEOUT 5400 LABELS full COST 2)
