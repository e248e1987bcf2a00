foreach(part io hub text data config kernels ops models zero memory checkpoint selftest cli)
  add_subdirectory(${part})
endforeach()
