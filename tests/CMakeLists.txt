find_package(Catch2 REQUIRED)
include(Catch)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
# Tests spend their time in the product; optimising their own code only slows the build.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0>")
configure_file(.clang-tidy .clang-tidy COPYONLY)  # for the batches of a unity build, which are written there

add_subdirectory(support)

# Newer Catch2 would replace our SKIP_RETURN_CODE with its own.
if(Catch2_VERSION VERSION_GREATER_EQUAL 3.7.1)
  set(own_skip_code SKIP_IS_FAILURE)
endif()

# Seconds for a test that is not tagged [full]. An emulated processor is many times slower.
set(time_limit 600)
if(CMAKE_CROSSCOMPILING)
  set(time_limit 7200)
endif()

# The properties of a test that keeps two cores busy. It starts before all others, because once they run, two of
# CTest's slots are never free at the same moment, and it would wait until the end.
set(two_cores PROCESSORS 2 COST 2000)

# strain_test(NAME SOURCES ... [LIBRARIES ...] [NEEDS targets...] [PROPERTIES ctest properties...])
# Each test case is one CTest test. Those tagged [full] get the label "full", which `./dev test` leaves out. Their
# COST makes CTest start them first, so that a run does not end with one long test beside idle cores. It is
# large because CTest gives every other test the seconds that it last took.
function(strain_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;NEEDS;PROPERTIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE strain_test_support ${arg_LIBRARIES})
  if(arg_NEEDS)
    add_dependencies(${name}_test ${arg_NEEDS})
  endif()
  # Catch2 warns of a search that finds nothing, so only sources that have long tests are searched for them.
  set(short_tests "~[.]")
  foreach(source IN LISTS arg_SOURCES)
    file(STRINGS ${source} long_tests REGEX "\\[full\\]")
    if(long_tests)
      set(short_tests "~[full]~[.]")
      catch_discover_tests(${name}_test TEST_SPEC "[full]" TEST_PREFIX "${name}: " ${own_skip_code}
        PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1800 LABELS full COST 1000 ${arg_PROPERTIES})
      break()
    endif()
  endforeach()
  catch_discover_tests(${name}_test TEST_SPEC ${short_tests} TEST_PREFIX "${name}: " ${own_skip_code}
    PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${time_limit} ${arg_PROPERTIES})
endfunction()

add_subdirectory(lint)
add_subdirectory(unit)
if(STRAIN_PLUGIN)
  add_subdirectory(cluster)
  add_subdirectory(portability)
  add_subdirectory(restart)
  add_subdirectory(watch)
  add_subdirectory(usage)
endif()
if(STRAIN_TRAINER)
  add_subdirectory(attention)
  add_subdirectory(distributed)
  add_subdirectory(memory)
  add_subdirectory(models)
  add_subdirectory(oracle)
  add_subdirectory(checkpoint)
  add_subdirectory(tasks)
  add_subdirectory(encoders)
  add_subdirectory(gpu)
  add_subdirectory(long_sequences)
  add_subdirectory(experts)
  add_subdirectory(adapters)
  add_subdirectory(wrappers)
  add_subdirectory(delta_net)
  add_subdirectory(quantization)
  add_subdirectory(expert_storage)
  add_subdirectory(runs)
  add_subdirectory(recipes)
  add_subdirectory(package)
endif()
if(STRAIN_PLUGIN)
  add_subdirectory(machine)
endif()
if(STRAIN_PLUGIN AND STRAIN_TRAINER)
  add_subdirectory(fuzz)
endif()
