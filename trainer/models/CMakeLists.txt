add_library(strain_fields STATIC fields.cpp overrides.cpp)
target_link_libraries(strain_fields PUBLIC strain_base PRIVATE strain_io)

add_library(strain_models STATIC
  batch.cpp bert.cpp continuation.cpp dimensions.cpp families.cpp flops.cpp gpt2.cpp llama.cpp rope.cpp scope.cpp specs.cpp t5.cpp
  t5_config.cpp t5_units.cpp)
target_link_libraries(strain_models PUBLIC strain_data strain_fields strain_ops)
# Every family gives its parts the same names.
set_source_files_properties(bert.cpp gpt2.cpp llama.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
