#pragma once

#include <filesystem>

#include "trainer/tokenizer/files/settings.h"

namespace strain::text {

// The tokenizer.json that transformers would make of a spiece.model, tokenizer.model, vocab.txt or
// vocab.json, less the added tokens that the settings name.
JsonDocument convert_vocabulary(const std::filesystem::path& file, const Settings& settings);

}  // namespace strain::text
