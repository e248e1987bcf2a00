#pragma once

#include <filesystem>

#include "trainer/text/settings.h"

namespace strain::text {

// The tokenizer.json that transformers would make of a T5's spiece.model and the settings files beside it.
SpecFile convert_sentencepiece(const std::filesystem::path& model_file, const Settings& settings);

}  // namespace strain::text
