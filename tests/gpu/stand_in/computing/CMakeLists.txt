find_package(Boost REQUIRED CONFIG COMPONENTS context)

# Adds strain's own .cu files to a target of this folder, compiled for the host.
get_target_property(kernels strain_cuda_kernels SOURCES)
list(TRANSFORM kernels PREPEND ${PROJECT_SOURCE_DIR}/trainer/kernels/)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
  COMPILE_OPTIONS "-include;tests/gpu/stand_in/computing/host_cuda/builtins.h;-Wno-unknown-pragmas")
function(host_kernels name)
  add_library(${name} OBJECT host_cuda/grid.cpp ${kernels})
  target_include_directories(${name} BEFORE PRIVATE host_cuda/include)
  target_include_directories(${name} SYSTEM PUBLIC ${cuda_headers})
  target_link_libraries(${name} PUBLIC Boost::context Threads::Threads)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF CXX_VISIBILITY_PRESET hidden)
endfunction()

host_kernels(host_kernels)
target_compile_options(host_kernels PRIVATE -O2 -ftls-model=initial-exec)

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
