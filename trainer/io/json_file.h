#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

class TextReader;

// A file that holds one JSON object. Errors give the line and column. `role` is as for read_text.
nlohmann::json read_json_object(const std::filesystem::path& file, std::string_view role);

// The object that starts at the cursor, which ends up just after it. `keys` gets its keys in the file's
// order. A column's whole number that is beyond 64 bits becomes a string, and so keeps its digits.
nlohmann::json read_json_record(TextReader& text, std::vector<std::string>& keys);

// JSON that a program wrote, so that there is no line to point to. Null if it is broken, repeats a key or
// nests deeper than a file may.
nlohmann::json parse_json(std::string_view text);

// Throws unless an object starts at the cursor.
void expect_json_object(const TextReader& text);

// For an object at the cursor that is known to be broken: throws the error that says where and how.
[[noreturn]] void refuse_json_object(TextReader& text);

// Moves the cursor over white space. False at the end of the file.
bool skip_json_space(TextReader& text);

// Throws the error for a file whose JSON goes wrong at the cursor.
[[noreturn]] void refuse_json(const TextReader& text, std::string_view cause);

}  // namespace strain
