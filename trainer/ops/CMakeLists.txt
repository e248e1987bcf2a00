add_library(strain_ops STATIC adapter.cpp attention.cpp autograd.cpp layers.cpp linear.cpp loss.cpp padding.cpp plain.cpp
  plain_attention.cpp private_operators.cpp product.cpp sequences.cpp tensor_heap.cpp weight.cpp noise.cpp)
target_link_libraries(strain_ops PUBLIC strain_kernels strain_cuda_kernels LibTorch::cpu)
target_sources(strain_ops PRIVATE four_bit_matrix.cpp)
