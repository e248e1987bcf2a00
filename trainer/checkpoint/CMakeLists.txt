add_library(strain_safetensors STATIC safetensors.cpp)
target_link_libraries(strain_safetensors PUBLIC strain_io)

add_library(strain_checkpoint STATIC export.cpp load.cpp)
target_link_libraries(strain_checkpoint PUBLIC strain_safetensors strain_zero)
