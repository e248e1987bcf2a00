#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "trainer/formats/joined_tensor.h"

namespace strain {

// Receives a note for the user.
using Note = std::function<void(const std::string&)>;

// Returns whether the tensor is stored in 4 bits, and so is read as fp32.
inline bool is_dequantized(const JoinedTensor& tensor) {
  return !tensor.pieces.empty() && tensor.pieces.front().source->is_dequantized();
}

// The weights to export. Opening them reads the tensors' names and shapes, but not their values.
struct ExportSource {
  std::filesystem::path path;    // the checkpoint, folder or file that was chosen
  std::string kind;              // for example, "a ZeRO-3 checkpoint of 8 ranks"
  std::filesystem::path beside;  // the folder in which to look for the configuration and the tokenizer
  std::vector<JoinedTensor> tensors;
  bool is_adapter = false;  // `path` is a PEFT folder, and `tensors` is empty until it is merged
  bool is_deepspeed = false;
};

// `path` may be a strain or DeepSpeed checkpoint, a folder of such checkpoints, a model's or an adapter's
// folder, or a weights file. A strain checkpoint's checksums are verified.
ExportSource open_source(const std::filesystem::path& path, const Note& note);

}  // namespace strain
