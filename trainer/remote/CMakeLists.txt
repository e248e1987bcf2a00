find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(pugixml REQUIRED IMPORTED_TARGET pugixml)
pkg_check_modules(yaml_cpp REQUIRED IMPORTED_TARGET yaml-cpp)

add_library(strain_remote STATIC
  cache.cpp dataset.cpp dataset_card.cpp dataset_layout.cpp digest.cpp download.cpp environment.cpp fetch.cpp glob.cpp
  listing.cpp model_code.cpp origin.cpp snapshot.cpp transfer.cpp
  hub/answers.cpp hub/client.cpp hub/names.cpp hub/repository.cpp
  s3/address.cpp s3/bucket.cpp s3/claim.cpp s3/multipart.cpp s3/objects.cpp s3/ownership.cpp s3/prefix.cpp
  s3/replacement.cpp s3/settings.cpp s3/upload.cpp)
target_link_libraries(strain_remote PRIVATE
  strain_io strain_formats OpenSSL::Crypto PkgConfig::pugixml PkgConfig::yaml_cpp Threads::Threads)
if(STRAIN_CURL)
  find_package(CURL 7.88 REQUIRED)
  target_sources(strain_remote PRIVATE http.cpp url.cpp)
  target_link_libraries(strain_remote PRIVATE CURL::libcurl)
else()
  target_sources(strain_remote PRIVATE no_http.cpp)
endif()
