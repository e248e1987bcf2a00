#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "trainer/formats/joined_tensor.h"

namespace strain {

// Receives what the user should know.
using Note = std::function<void(const std::string&)>;

// The weights that an export starts from. No value has been read yet.
struct ExportSource {
  std::filesystem::path path;    // what was chosen
  std::string kind;              // "a ZeRO-3 checkpoint of 8 ranks"
  std::filesystem::path beside;  // the folder in which its configuration and tokenizer would be
  std::vector<JoinedTensor> tensors;
};

// `path` is a checkpoint of strain's, whose checksums are verified, or one of DeepSpeed's; a folder that
// holds such checkpoints; or a model's folder or weights file.
ExportSource open_source(const std::filesystem::path& path, const Note& note);

}  // namespace strain
