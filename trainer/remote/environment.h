#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace strain::remote {

// Whether the variable is 1, on, yes or true, in any case.
bool is_variable_true(const char* name);

// The path with a leading ~ or ~user, and then $NAME and ${NAME}, replaced as by Python's expanduser and
// expandvars. An unknown user or variable stays as it is written.
std::filesystem::path expand_path(const std::string& path);

// HF_HOME, or its default.
std::filesystem::path hf_home();

// The path that the first of these variables gives, or else `name` in HF_HOME.
std::filesystem::path path_in_hf_home(std::initializer_list<const char*> variables, const char* name);

// The variable that forbids asking the hub, or null.
const char* offline_variable();

// Nothing unless the text is just digits.
std::optional<int64_t> whole_number(std::string_view text);

}  // namespace strain::remote
