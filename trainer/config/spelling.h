#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace strain::config {

// Returns the one name that `typed` is a misspelling of. Users follow suggestions, so this is strict: it
// returns nothing if two names are equally near, or if a word is added, dropped or replaced by another, as in
// min_steps, eos_token, use_gpu, fp32 or no_packing. Case and the separators - and _ do not matter.
std::optional<std::string> correct_spelling(std::string_view typed, const std::vector<std::string>& names);

}  // namespace strain::config
