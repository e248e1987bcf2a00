file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(strain_run STATIC ${sources})
target_link_libraries(strain_run PUBLIC strain_manifest strain_report PRIVATE strain_config strain_remote strain_io strain_formats)
