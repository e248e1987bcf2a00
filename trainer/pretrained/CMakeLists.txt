# The engine's tests and the export need only these two parts, which do not link LibTorch.
add_library(strain_weights STATIC weights.cpp)
target_link_libraries(strain_weights PUBLIC strain_formats)
add_library(strain_locate STATIC locate.cpp)
target_link_libraries(strain_locate PUBLIC strain_remote PRIVATE strain_report)

add_library(strain_pretrained STATIC borrowed_template.cpp definition.cpp pretrained.cpp special_ids.cpp)
target_link_libraries(strain_pretrained PUBLIC strain_locate strain_tasks strain_weights PRIVATE strain_report)
