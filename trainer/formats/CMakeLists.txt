file(GLOB sources CONFIGURE_DEPENDS *.cpp deepspeed/*.cpp)
add_library(strain_formats STATIC ${sources})
target_link_libraries(strain_formats PUBLIC strain_io)
# At -O2, GCC does not vectorise the conversions.
set_source_files_properties(stored_tensor.cpp tensor_writer.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
