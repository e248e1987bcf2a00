add_library(strain_models STATIC batch.cpp t5.cpp t5_config.cpp t5_layers.cpp t5_memory.cpp t5_units.cpp)
target_link_libraries(strain_models PUBLIC strain_ops strain_data PRIVATE strain_io)
