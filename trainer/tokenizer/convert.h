#pragma once

#include <filesystem>

#include "trainer/tokenizer/settings.h"

namespace strain::text {

// The tokenizer.json that transformers would make of a spiece.model, tokenizer.model, vocab.txt or
// vocab.json, less the added tokens that the settings name.
SpecFile convert_vocabulary(const std::filesystem::path& file, const Settings& settings);

}  // namespace strain::text
