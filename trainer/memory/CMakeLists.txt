add_library(strain_host_memory STATIC host_memory.cpp)
target_link_libraries(strain_host_memory PRIVATE strain_config)

add_library(strain_memory STATIC advice.cpp budget.cpp chooser.cpp gpu_reserve.cpp job_memory.cpp largest_batch.cpp margins.cpp
  needs.cpp step_time.cpp)
target_link_libraries(strain_memory PUBLIC strain_host_memory strain_models strain_zero PRIVATE strain_config)
