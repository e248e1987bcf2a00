// When a folder uses one of transformers' model-specific tokenizer classes, AutoTokenizer takes only the
// vocabulary from tokenizer.json. The class builds the other stages from tokenizer_config.json, and they can
// differ from those in the file. These functions reproduce that.
#pragma once

#include "trainer/tokenizer/files/settings.h"

namespace strain::text {

// Replaces the stages of `pipeline` with those that the class builds, and returns whether any changed. If the
// class is meant for a different kind of tokenizer, it would garble the text, so the file's stages are kept.
bool apply_class_overrides(const TokenizerClass& tokenizer_class, const Settings& settings,
                           JsonDocument& pipeline);

// Returns whether the class gives the same ids as `pipeline`, assuming that the settings include everything
// that write_class_settings() writes.
bool class_reproduces(const TokenizerClass& tokenizer_class, const Settings& settings,
                      const JsonDocument& pipeline);

// Writes into `config` the settings for which the class's default may differ from what `pipeline` does.
void write_class_settings(const TokenizerClass& tokenizer_class, const JsonDocument& pipeline,
                          nlohmann::json& config);

// Applies the setting "fix_mistral_regex", and returns whether that changed `pipeline`.
bool fix_mistral_regex(const Settings& settings, JsonDocument& pipeline);

}  // namespace strain::text
