add_library(strain_tensors STATIC
  byte_reader.cpp pickle.cpp safetensors.cpp stored_tensor.cpp tensor_reader.cpp tensor_writer.cpp torch_file.cpp zip.cpp)
target_link_libraries(strain_tensors PUBLIC strain_io)
# At -O2, GCC does not vectorise the conversions.
set_source_files_properties(stored_tensor.cpp tensor_writer.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
