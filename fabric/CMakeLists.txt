# What the launcher and the trainer both know about a node's fast network and its GPUs. It needs only the C++ library.
add_library(strain_fabric STATIC fabric.cpp nccl_settings.cpp)
target_link_libraries(strain_fabric PRIVATE ${CMAKE_DL_LIBS})
