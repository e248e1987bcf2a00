find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(strain_kernels STATIC
  cpu/attention.cpp cpu/dequantize.cpp cpu/norm.cpp cpu/processor.cpp cpu/quantize.cpp cpu/rows.cpp cpu/shard.cpp
  cpu/thin_product.cpp cpu/widened_product.cpp switches.cpp
  cpu/convolution.cpp cpu/delta_rule.cpp)
target_link_libraries(strain_kernels PUBLIC strain_base PRIVATE PkgConfig::Highway)
# OpenMP is linked by flag, not by path, so that LibTorch's copy is used at run time and there is one thread pool.
target_compile_options(strain_kernels PRIVATE ${OpenMP_CXX_FLAGS})
target_link_libraries(strain_kernels PRIVATE ${OpenMP_CXX_FLAGS})
# Highway includes each source file again for every instruction set, which does not work in a unity build.
set_target_properties(strain_kernels PROPERTIES UNITY_BUILD OFF)

if(STRAIN_WITH_CUDA)
  add_library(strain_cuda_kernels STATIC
    cuda/delta_net.cu cuda/dequantize.cu cuda/heads.cu cuda/norm.cu cuda/reduction.cu cuda/rows.cu cuda/shard.cu)
  target_link_libraries(strain_cuda_kernels PUBLIC strain::cudart)
else()
  add_library(strain_cuda_kernels STATIC cuda/no_delta_net.cpp cuda/no_dequantize.cpp cuda/no_rows.cpp)
endif()
