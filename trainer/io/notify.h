#pragma once

#include <functional>
#include <string_view>

namespace strain {

// Receives lines for the user.
using Notify = std::function<void(std::string_view)>;

}  // namespace strain
