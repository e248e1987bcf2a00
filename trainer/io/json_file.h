#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace strain {

// A file that holds one JSON object. Errors give the line and column. `role` is as for read_text.
nlohmann::json read_json_object(const std::filesystem::path& file, std::string_view role);

}  // namespace strain
