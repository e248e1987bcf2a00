#pragma once

#include <string>

#include "trainer/chat/builtin_formats.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::chat {

// A built-in format as one model is to get it.
struct BuiltinVariant {
  std::string source;
  bool matches_model_template =
      false;  // the model's own template writes the same, and so need not be replaced
};

// Models of one format differ in their spacing and their default system message. Where the model's own
// template is a variant of the named format, the format keeps to those details. Otherwise it has its usual
// settings.
BuiltinVariant variant_for(const BuiltinFormat& format, const Tokenizer& tokenizer);

}  // namespace strain::chat
