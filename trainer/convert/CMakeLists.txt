add_library(strain_convert STATIC
  companions.cpp folder.cpp shards.cpp source.cpp zero_checkpoint.cpp zero_files.cpp zero_partitions.cpp)
target_link_libraries(strain_convert PUBLIC strain_tensors PRIVATE strain_hub strain_manifest)
