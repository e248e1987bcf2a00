add_library(strain_memory STATIC advice.cpp host_room.cpp needs.cpp request.cpp)
target_link_libraries(strain_memory PUBLIC strain_zero PRIVATE strain_config)
