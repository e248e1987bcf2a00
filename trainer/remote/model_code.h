#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

namespace strain {

// Obtains the named file and returns its local path, or nothing if there is no such file.
using ObtainCode = std::function<std::optional<std::filesystem::path>(const std::string& file)>;

// Calls `obtain` once for each .py file that the auto_map of a config.json or tokenizer_config.json names,
// and for each file that those import from their own folder. The code is only read as text, never run.
void gather_code(const nlohmann::json& settings, const ObtainCode& obtain);

}  // namespace strain
