add_library(strain_host_room STATIC host_room.cpp)
target_link_libraries(strain_host_room PRIVATE strain_config)

add_library(strain_memory STATIC advice.cpp needs.cpp request.cpp)
target_link_libraries(strain_memory PUBLIC strain_host_room strain_zero PRIVATE strain_config)
