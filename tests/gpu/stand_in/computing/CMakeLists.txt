find_package(Boost REQUIRED CONFIG COMPONENTS context)

add_library(host_grid STATIC host_cuda/grid.cpp)
target_include_directories(host_grid SYSTEM PUBLIC ${cuda_headers})
target_compile_options(host_grid PRIVATE -O2 -ftls-model=initial-exec)
target_link_libraries(host_grid PRIVATE Boost::context Threads::Threads)

# host_kernels(NAME OPTIONS...) compiles strain's own .cu files for the host.
get_target_property(kernels strain_cuda_kernels SOURCES)
list(TRANSFORM kernels PREPEND ${PROJECT_SOURCE_DIR}/trainer/kernels/)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
function(host_kernels name)
  add_library(${name} OBJECT ${kernels})
  target_include_directories(${name} BEFORE PRIVATE host_cuda/include)
  target_compile_options(${name} PRIVATE ${ARGN} -Wno-unknown-pragmas
    -include tests/gpu/stand_in/computing/host_cuda/builtins.h)
  target_link_libraries(${name} PUBLIC host_grid)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

# Hidden, so that they cannot take the place of the program's own functions of the same names.
host_kernels(host_kernels -O2 -ftls-model=initial-exec -fvisibility=hidden)

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
host_kernels(sanitized_kernels ${sanitizers} -g1)
target_link_options(sanitized_kernels INTERFACE ${sanitizers})
set_target_properties(sanitized_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

stand_in(computing_cuda kernels.cpp memory.cpp operator_scope.cpp scheduler.cpp
  links.cpp network.cpp ring.cpp socket.cpp)
target_link_libraries(computing_cuda PRIVATE stand_in_api host_kernels ${CMAKE_DL_LIBS})
set_target_properties(computing_cuda PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR}/tests/lib)

find_library(LibTorch_c10_cuda_LIBRARY c10_cuda HINTS ${LibTorch_FOLDER}/lib REQUIRED)
stand_in(aten_twins aten/attention.cpp aten/definitions.cpp aten/twins.cpp)
target_link_libraries(aten_twins PRIVATE LibTorch::cpu ${LibTorch_c10_cuda_LIBRARY})
# Nearly all of its time is spent inside ATen, so optimising it would only slow the build.
target_compile_options(aten_twins PRIVATE -O0)
set_target_properties(aten_twins PROPERTIES UNITY_BUILD ${CMAKE_UNITY_BUILD})
add_dependencies(computing_cuda aten_twins)
