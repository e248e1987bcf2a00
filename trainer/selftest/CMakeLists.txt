add_library(strain_selftest STATIC
  collective_case.cpp collectives.cpp experts.cpp four_bit.cpp kernel_check.cpp kernels.cpp long_attention.cpp ops.cpp speed.cpp
  timings.cpp training.cpp delta_kernels.cpp)
target_link_libraries(strain_selftest PUBLIC strain_runtime PRIVATE strain_checkpoint strain_models strain_zero)
# These spend their time in the code that they check.
set_source_files_properties(delta_kernels.cpp experts.cpp kernel_check.cpp kernels.cpp long_attention.cpp ops.cpp speed.cpp timings.cpp training.cpp
  PROPERTIES COMPILE_OPTIONS -O0)
