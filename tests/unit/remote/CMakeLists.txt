strain_test(remote
  SOURCES aws_test.cpp hub_test.cpp layout_test.cpp
  LIBRARIES strain_remote strain_io strain_formats strain_tokenizer)
if(STRAIN_CURL)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  add_library(strain_test_servers STATIC dataset_hub.cpp loopback_server.cpp memory_store.cpp seaweed.cpp)
  target_link_libraries(strain_test_servers PUBLIC strain_test_support strain_remote strain_io OpenSSL::Crypto)
  target_sources(remote_test PRIVATE
    claim_test.cpp dataset_test.cpp download_test.cpp hub_answers_test.cpp privacy_test.cpp replacement_test.cpp
    revision_test.cpp s3_faults_test.cpp s3_test.cpp)
  target_link_libraries(remote_test PRIVATE strain_test_servers)
  if(STRAIN_MPI)
    strain_test(sources SOURCES command_test.cpp LIBRARIES strain_test_servers NEEDS strain)
  endif()
endif()
