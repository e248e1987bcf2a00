foreach(part io hub text data config kernels ops models zero memory checkpoint cli)
  add_subdirectory(${part})
endforeach()
