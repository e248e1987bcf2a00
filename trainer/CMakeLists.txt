foreach(part io formats remote tokenizer chat data config report kernels ops models zero generate memory checkpoint run export selftest cli)
  add_subdirectory(${part})
endforeach()
