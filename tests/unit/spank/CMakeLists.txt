# Builds the plugin's code a second time with ASan and UBSan. Each target is one translation unit, to keep the build
# short.
set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
function(sanitized_copy original kind)
  get_target_property(sources ${original} SOURCES)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/spank/)
  add_library(${original}_sanitized ${kind} ${sources})
  target_compile_options(${original}_sanitized PRIVATE ${sanitize})
  target_compile_definitions(${original}_sanitized PUBLIC _GLIBCXX_ASSERTIONS)
  target_link_options(${original}_sanitized PUBLIC ${sanitize})
  set_target_properties(${original}_sanitized PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
endfunction()

pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc)
sanitized_copy(strain_launch STATIC)
target_link_libraries(strain_launch_sanitized PUBLIC PkgConfig::HWLOC)
sanitized_copy(spank_strain MODULE)
target_sources(spank_strain_sanitized PRIVATE quiet_fork.cpp)
target_include_directories(spank_strain_sanitized SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
target_link_libraries(spank_strain_sanitized PRIVATE strain_launch_sanitized)
set_target_properties(spank_strain_sanitized PROPERTIES PREFIX "")

strain_test(launch
  SOURCES discovery_test.cpp ending_test.cpp exchange_test.cpp gpus_test.cpp parsing_test.cpp placement_test.cpp
    task_test.cpp
  LIBRARIES strain_launch_sanitized strain_test_cluster
  NEEDS strainctl)
