if(NOT STRAIN_WITH_CUDA)
  return()
endif()
add_subdirectory(dry_cuda)
