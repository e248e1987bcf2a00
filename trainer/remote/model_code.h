#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

namespace strain {

// Where the file of that name now is, if there is one.
using ObtainCode = std::function<std::optional<std::filesystem::path>(const std::string& file)>;

// Asks once for each .py file that the auto_map of a config.json or tokenizer_config.json names, and for
// those that they import from their folder. The files are only ever read as text.
void gather_code(const nlohmann::json& settings, const ObtainCode& obtain);

}  // namespace strain
