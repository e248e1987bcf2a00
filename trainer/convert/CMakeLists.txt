add_library(strain_convert INTERFACE)
