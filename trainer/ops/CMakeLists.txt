file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(strain_ops STATIC ${sources})
target_link_libraries(strain_ops PUBLIC strain_kernels strain_cuda_kernels LibTorch::cpu)
