add_library(strain_tensors STATIC safetensors.cpp)
target_link_libraries(strain_tensors PUBLIC strain_io)
