#pragma once

#include <string_view>

namespace strain::remote {

// Returns whether the name is NAME or OWNER/NAME, spelled as the hub allows.
bool is_hub_name(std::string_view name);

// Returns whether the text can name a branch, a tag or a commit. A revision becomes a path in the cache, so
// it must be a safe one. Git allows none of the names that this refuses.
bool is_revision(std::string_view revision);

}  // namespace strain::remote
