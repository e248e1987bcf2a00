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
