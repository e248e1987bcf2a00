add_library(strain_fields STATIC fields.cpp overrides.cpp)
target_link_libraries(strain_fields PUBLIC strain_base PRIVATE strain_io)

file(GLOB families CONFIGURE_DEPENDS families/*.cpp)
file(GLOB parts CONFIGURE_DEPENDS costs/*.cpp decoder/*.cpp)
add_library(strain_models STATIC
  balancing.cpp batch.cpp classifier.cpp continuation.cpp families.cpp loss.cpp lora.cpp rope.cpp rope_table.cpp scope.cpp specs.cpp
  expert_specs.cpp kv_cache.cpp weights.cpp ${parts} ${families} example_flops.cpp)
target_link_libraries(strain_models PUBLIC strain_data strain_fields strain_ops)
# These families give their blocks the same names, so each is compiled alone.
set_source_files_properties(families/gpt2.cpp families/t5.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
