add_library(strain_ops STATIC attention.cpp autograd.cpp layers.cpp loss.cpp padding.cpp plain.cpp
  plain_attention.cpp private_operators.cpp product.cpp sequences.cpp tensor_heap.cpp weight.cpp)
target_sources(strain_ops PRIVATE cached_attention.cpp thin_product.cpp)
target_link_libraries(strain_ops PUBLIC strain_kernels strain_cuda_kernels LibTorch::cpu)
