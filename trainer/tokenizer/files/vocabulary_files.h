#pragma once

#include <filesystem>

#include "trainer/tokenizer/files/settings.h"

namespace strain::text {

// Converts a spiece.model, tokenizer.model, vocab.txt or vocab.json into the tokenizer.json that transformers
// would build from it. The result does not yet have the added tokens from the settings.
JsonDocument convert_vocabulary(const std::filesystem::path& file, const Settings& settings);

}  // namespace strain::text
