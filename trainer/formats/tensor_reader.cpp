#include "trainer/formats/tensor_reader.h"

#include "runtime/error.h"
#include "trainer/formats/bitsandbytes.h"
#include "trainer/formats/mxfp4.h"
#include "trainer/formats/torch_file.h"
#include "trainer/io/links.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

// Returns the name of the folder's preferred weight file, or null if it has none.
const char* weights_name(const fs::path& folder) {
  for (const char* name : {kWeightsFile, kWeightsIndexFile, kTorchWeightsFile, kTorchWeightsIndexFile}) {
    if (is_present(folder / name)) return name;
  }
  return nullptr;
}

bool is_torch_file(const fs::path& file) {
  return file.extension() == ".bin" || file.extension() == ".pt" || file.extension() == ".pth";
}

}  // namespace

bool has_weights(const fs::path& folder) { return weights_name(folder) != nullptr; }

TensorReader::TensorReader(const fs::path& file_or_folder) : path_(file_or_folder) {
  if (std::error_code ignored; fs::is_directory(path_, ignored)) {
    const char* name = weights_name(path_);
    if (name == nullptr) {
      throw Error(
          "{}: the folder has no weights: neither {} nor {}, whole or sharded. Name a model's folder.",
          path_.string(), kWeightsFile, kTorchWeightsFile);
    }
    require_inside(path_, name);
    path_ /= name;
  }
  if (path_.extension() != ".json") {
    add_file(path_);
  } else {
    for (const std::string& name : shard_names(path_)) {
      require_inside(path_.parent_path(), name);
      add_file(path_.parent_path() / name);
    }
  }
  join_quantized(tensors_, path_.has_parent_path() ? path_.parent_path() : ".");
  join_mxfp4(tensors_);
  for (const auto& [name, tensor] : tensors_) shapes_[name] = tensor.shape;
}

void TensorReader::add_file(const fs::path& file) {
  StoredTensors more =
      is_torch_file(file) ? TorchFile(file, "the weights").state_dict() : read_safetensors(file);
  tensors_.merge(more);
  if (more.empty()) return;
  const std::string& name = more.begin()->first;
  throw Error("{}: tensor {} is also in {}. Download or copy the model again.", file.string(),
              in_quotes(name), tensors_.at(name).file->path().string());
}

void TensorReader::read(const std::string& name, int64_t first, std::span<float> values) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw Error("{}: it has no tensor {}.", path_.string(), in_quotes(name));
  found->second.read(first, values);
}

}  // namespace strain
