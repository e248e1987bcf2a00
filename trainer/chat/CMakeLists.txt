add_subdirectory(jinja)

# The built-in formats are compiled into the program.
file(GLOB formats CONFIGURE_DEPENDS formats/*.jinja)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${formats})
set(entries "")
foreach(format IN LISTS formats)
  cmake_path(GET format STEM name)
  file(READ ${format} text)
  string(APPEND entries "      {\"${name}\", R\"jinja(${text})jinja\"},\n")
endforeach()
configure_file(formats/embedded.cpp.in embedded.cpp @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(strain_chat STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
target_link_libraries(strain_chat PUBLIC strain_io strain_tokenizer PRIVATE strain_jinja)
