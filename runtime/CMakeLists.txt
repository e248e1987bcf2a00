# The error type and the element types, for the libraries that need nothing else of the runtime.
add_library(strain_base INTERFACE)
target_link_libraries(strain_base INTERFACE fmt::fmt)
