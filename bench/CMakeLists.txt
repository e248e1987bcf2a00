if(NOT STRAIN_TRAINER)
  return()
endif()

pkg_check_modules(Highway REQUIRED IMPORTED_TARGET libhwy)
add_executable(parts_bench parts_bench.cpp roof.cpp)
set_target_properties(parts_bench PROPERTIES UNITY_BUILD OFF)  # roof.cpp includes itself
target_link_libraries(parts_bench PRIVATE strain_kernels strain_runtime nlohmann_json::nlohmann_json PkgConfig::Highway)
# The roof is compiled for the same instruction sets as the kernels.
target_compile_definitions(parts_bench PRIVATE $<TARGET_PROPERTY:strain_kernels,COMPILE_DEFINITIONS>)
set_target_properties(parts_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
