// These functions read whole JSON values. Unlike nlohmann's own parser, they refuse a repeated key and limit
// the nesting.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace strain {

class TextReader;

// Reads a file that holds one JSON object. Errors give the line and column. `role` is as for read_text.
nlohmann::json read_json_object(const std::filesystem::path& file, std::string_view role);

// Reads the rest of `text`, which must be one object, as an ExactJson.
nlohmann::ordered_json read_json_record(TextReader& text);

// Parses JSON that a program wrote, where a line number would not help the user. Returns null if it is
// invalid, repeats a key or nests too deeply.
nlohmann::json parse_json(std::string_view text);

}  // namespace strain
