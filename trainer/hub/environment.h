#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace strain::hub {

// The value of the first of these environment variables that is not empty, or "".
std::string variable(std::initializer_list<const char*> names);

// The path with a leading ~ replaced by the user's home folder.
std::filesystem::path expand_tilde(const std::string& path);

// HF_HOME, or its default.
std::filesystem::path home_folder();

// The variable that forbids asking the hub, or null.
const char* offline_variable();

// Nothing unless the text is just digits.
std::optional<int64_t> whole_number(std::string_view text);

}  // namespace strain::hub
