add_library(strain_fields STATIC fields.cpp overrides.cpp)
target_link_libraries(strain_fields PUBLIC strain_base PRIVATE strain_io)

file(GLOB families CONFIGURE_DEPENDS families/*.cpp)
add_library(strain_models STATIC
  balancing.cpp batch.cpp classifier.cpp continuation.cpp dimensions.cpp families.cpp flops.cpp loss.cpp rope.cpp scope.cpp specs.cpp
  expert_specs.cpp lora.cpp weights.cpp ${families})
target_link_libraries(strain_models PUBLIC strain_data strain_fields strain_ops)
# Every family gives its parts the same names, so each is compiled alone.
set_source_files_properties(${families} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
