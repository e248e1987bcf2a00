# The engine's tests and the export need only these three parts, which do not link LibTorch.
add_library(strain_weights STATIC stored_form.cpp weights.cpp)
target_link_libraries(strain_weights PUBLIC strain_formats PRIVATE strain_kernels)
add_library(strain_stored_adapter STATIC adapter_config.cpp stored_adapter.cpp)
target_link_libraries(strain_stored_adapter PUBLIC strain_fields strain_weights PRIVATE strain_kernels)
add_library(strain_locate STATIC locate.cpp)
target_link_libraries(strain_locate PUBLIC strain_remote strain_stored_adapter PRIVATE strain_report)

add_library(strain_pretrained STATIC
  adapter.cpp borrowed_template.cpp definition.cpp head_choice.cpp modules.cpp pretrained.cpp quantization.cpp
  parameter_targets.cpp special_ids.cpp task_head.cpp)
target_link_libraries(strain_pretrained PUBLIC strain_locate strain_tasks strain_weights PRIVATE strain_report)
