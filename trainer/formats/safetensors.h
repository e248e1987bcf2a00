// This header describes a model's weight files. strain writes safetensors, and reads both that and torch's
// own format.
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

// Returns whether the folder has one of those four files. They are preferred in that order.
bool has_weights(const std::filesystem::path& folder);

// Returns the files that a sharded model's index names, each once. Throws unless all are in the index's
// folder.
std::vector<std::string> shard_names(const std::filesystem::path& index);

// Returns the text of an index. `files` maps each tensor to its file, and `total_bytes` is the size of all
// values.
std::string weights_index(const std::map<std::string, std::string>& files, int64_t total_bytes);

StoredTensors read_safetensors(const std::filesystem::path& file);

// Returns whether the file starts with a header that safetensors_header() wrote.
bool has_strain_header(const std::filesystem::path& file);

struct TensorShape {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype = "F32";
};

// Returns safetensors' name for fp32, bf16 or fp16.
const char* stored_name(DType dtype);

// Returns the part of the file that precedes the values. The values must follow in the order of `tensors`,
// with no gaps.
std::string safetensors_header(const std::vector<TensorShape>& tensors);

}  // namespace strain
