strain_test(tensors SOURCES safetensors_test.cpp torch_file_test.cpp LIBRARIES strain_tensors)
