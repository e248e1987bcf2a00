if(NOT STRAIN_TRAINER)
  return()
endif()

add_executable(parts_bench parts_bench.cpp roof.cpp)
set_target_properties(parts_bench PROPERTIES UNITY_BUILD OFF)  # Highway has roof.cpp include itself.
target_link_libraries(parts_bench PRIVATE strain_kernels strain_runtime nlohmann_json::nlohmann_json PkgConfig::Highway)
set_target_properties(parts_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
