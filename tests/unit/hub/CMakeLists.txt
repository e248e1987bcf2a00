strain_test(hub
  SOURCES aws_test.cpp hub_test.cpp layout_test.cpp
  LIBRARIES strain_hub strain_io strain_tensors strain_text)
if(STRAIN_CURL)
  target_sources(hub_test PRIVATE
    dataset_hub.cpp dataset_test.cpp download_test.cpp loopback_server.cpp s3_faults_test.cpp s3_test.cpp seaweed.cpp)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  target_link_libraries(hub_test PRIVATE OpenSSL::Crypto)
endif()
