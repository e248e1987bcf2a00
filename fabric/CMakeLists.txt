# Code about a node's fast network and GPUs that strainctl and the trainer share. It needs only the C++ library.
add_library(strain_fabric STATIC fabric.cpp nccl_settings.cpp)
target_link_libraries(strain_fabric PRIVATE ${CMAKE_DL_LIBS})
