add_library(strain_checkpoint STATIC export.cpp load.cpp)
target_link_libraries(strain_checkpoint PUBLIC strain_tensors strain_zero)
