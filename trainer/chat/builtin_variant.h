#pragma once

#include <string>

#include "trainer/chat/builtin_formats.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::chat {

// A built-in format, adapted to one model.
struct BuiltinVariant {
  std::string source;
  bool matches_model_template = false;  // whether the model's template renders the same, and can be kept
};

// Models that share a format differ in their spacing and their default system message. If the model's own
// template is a variant of `format`, the result follows it in those details. Otherwise the result has the
// format's default settings.
BuiltinVariant variant_for(const BuiltinFormat& format, const Tokenizer& tokenizer);

}  // namespace strain::chat
