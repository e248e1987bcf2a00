strain_test(input
  SOURCES data_test.cpp hub_test.cpp io_test.cpp safetensors_test.cpp tokenizer_test.cpp
  LIBRARIES strain_data strain_hub strain_io strain_safetensors strain_text)
if(STRAIN_CURL)
  target_sources(input_test PRIVATE download_test.cpp loopback_server.cpp)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  target_link_libraries(input_test PRIVATE OpenSSL::Crypto)
endif()
