strain_test(tensors SOURCES safetensors_test.cpp LIBRARIES strain_hub strain_io strain_tensors)
