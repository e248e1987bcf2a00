// When a folder has one of transformers' own tokenizer classes, AutoTokenizer takes only the vocabulary from
// tokenizer.json. The class builds the other stages from tokenizer_config.json, and they can differ from the
// file's.
#pragma once

#include "trainer/tokenizer/files/settings.h"

namespace strain::text {

// Gives `pipeline` the stages that the class builds, and returns whether that changed any. A class that is
// meant for another kind of tokenizer would garble the text, so the file's own stages then stay.
bool apply_class_overrides(const TokenizerClass& tokenizer_class, const Settings& settings,
                           JsonDocument& pipeline);

// Whether the class gives the same ids as `pipeline`, provided that the settings state all that
// state_class_settings does.
bool class_reproduces(const TokenizerClass& tokenizer_class, const Settings& settings,
                      const JsonDocument& pipeline);

// Writes into `config` the settings whose defaults in the class may differ from what `pipeline` does.
void write_class_settings(const TokenizerClass& tokenizer_class, const JsonDocument& pipeline,
                          nlohmann::json& config);

// Obeys the setting "fix_mistral_regex", and returns whether that changed `pipeline`.
bool fix_mistral_regex(const Settings& settings, JsonDocument& pipeline);

}  // namespace strain::text
