file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(strain_export STATIC ${sources})
target_link_libraries(strain_export PUBLIC strain_formats PRIVATE strain_locate strain_manifest strain_report)
