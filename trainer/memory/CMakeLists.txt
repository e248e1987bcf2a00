add_library(strain_host_memory STATIC host_memory.cpp)
target_link_libraries(strain_host_memory PRIVATE strain_config)

add_library(strain_memory STATIC advice.cpp budget.cpp gpu_reserve.cpp job_memory.cpp needs.cpp margins.cpp largest_batch.cpp)
target_link_libraries(strain_memory PUBLIC strain_host_memory strain_models strain_zero PRIVATE strain_config)
