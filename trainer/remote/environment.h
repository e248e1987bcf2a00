// Reads the environment variables of Hugging Face and AWS as their own tools do.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace strain::remote {

// Returns whether the variable is 1, on, yes or true, in upper or lower case.
bool is_variable_true(const char* name);

// Expands a leading ~ or ~user, and then $NAME and ${NAME}, as Python's expanduser and expandvars do. An
// unknown user or variable is left as it is.
std::filesystem::path expand_path(const std::string& path);

// Returns HF_HOME, or its default.
std::filesystem::path hf_home();

// Returns the path in the first of these variables that is set, or else HF_HOME/`name`.
std::filesystem::path path_in_hf_home(std::initializer_list<const char*> variables, const char* name);

// Returns the name of the variable that turns on offline mode, or null if none does.
const char* offline_variable();

// Parses a non-negative integer. Returns nothing if the text is anything else.
std::optional<int64_t> whole_number(std::string_view text);

}  // namespace strain::remote
