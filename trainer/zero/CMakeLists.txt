add_library(strain_zero STATIC
  activation_offload.cpp clearing.cpp
  engine.cpp four_bit_storage.cpp frozen.cpp gradients.cpp inference.cpp loss_scaler.cpp optimizer.cpp padding.cpp
  parameters.cpp pass.cpp plan.cpp rank_groups.cpp reducer.cpp reduction_plan.cpp reduction_schedule.cpp shard_math.cpp
  shard_math_plain.cpp sharded_store.cpp slot.cpp step_sums.cpp store.cpp warm_up.cpp)
target_link_libraries(strain_zero PUBLIC strain_disk strain_runtime LibTorch::cpu PRIVATE strain_kernels strain_ops)
target_link_libraries(strain_zero PRIVATE strain_formats strain_models)

if(STRAIN_WITH_CUDA)
  target_sources(strain_zero PRIVATE reduction_math_cuda.cpp shard_math_cuda.cpp)
  target_link_libraries(strain_zero PRIVATE strain_cuda_kernels)
else()
  target_sources(strain_zero PRIVATE reduction_math_no_cuda.cpp shard_math_no_cuda.cpp)
endif()
