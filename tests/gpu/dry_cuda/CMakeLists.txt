# Under the driver's soname, so that dlopen("libcuda.so.1") finds it too once it is preloaded.
add_library(dry_cuda MODULE cublas.cpp devices.cpp kernels.cpp ledger.cpp memory.cpp nccl.cpp streams.cpp)
target_include_directories(dry_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${STRAIN_NCCL_INCLUDE_DIR})
target_link_options(dry_cuda PRIVATE LINKER:-soname,libcuda.so.1)
set_target_properties(dry_cuda PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
