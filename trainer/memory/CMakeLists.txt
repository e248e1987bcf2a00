add_library(strain_host_room STATIC host_room.cpp)
target_link_libraries(strain_host_room PRIVATE strain_config)

add_library(strain_memory STATIC advice.cpp budget.cpp gpu_reserve.cpp job_room.cpp needs.cpp request.cpp survey.cpp)
target_link_libraries(strain_memory PUBLIC strain_host_room strain_models strain_zero PRIVATE strain_config)
