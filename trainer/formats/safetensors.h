// A model's weights on disk. They are written as safetensors, and read from that or from torch's own files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "runtime/dtype.h"
#include "trainer/formats/stored_tensor.h"

namespace strain {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";
constexpr const char* kTorchWeightsFile = "pytorch_model.bin";
constexpr const char* kTorchWeightsIndexFile = "pytorch_model.bin.index.json";

// Whether the folder has one of those four. They are preferred in that order.
bool has_weights(const std::filesystem::path& folder);

// The files that a sharded model's index names, once each. All are in the index's own folder.
std::vector<std::string> shard_names(const std::filesystem::path& index);

// The text of an index, from each tensor's file and the bytes of all their values.
std::string weights_index(const std::map<std::string, std::string>& files, int64_t total_bytes);

StoredTensors read_safetensors(const std::filesystem::path& file);

// Whether the file begins as safetensors_header() begins it.
bool has_strains_header(const std::filesystem::path& file);

struct TensorShape {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype = "F32";
};

// The name in safetensors of fp32, bf16 or fp16.
const char* stored_name(DType dtype);

// All that comes before the values, which follow in the order of `tensors` with no gaps.
std::string safetensors_header(const std::vector<TensorShape>& tensors);

}  // namespace strain
