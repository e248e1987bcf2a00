file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(strain_tasks STATIC ${sources})
target_link_libraries(strain_tasks PUBLIC strain_data strain_generate PRIVATE strain_io strain_metrics strain_report strain_tokenizer)
