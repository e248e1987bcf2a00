foreach(part io formats remote tokenizer metrics chat data config report kernels ops models zero generate memory tasks pretrained checkpoint selftest run export cli)
  add_subdirectory(${part})
endforeach()
