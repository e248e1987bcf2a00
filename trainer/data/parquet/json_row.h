#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <string>

namespace strain {

// Appends a row to `json` as an object. A value that has no JSON type, such as a date, becomes the text that
// Arrow prints. Throws std::runtime_error if the row is larger than `max_bytes` or holds invalid JSON.
//
// Arrow gives a struct every field that any row has, and pads the other rows with nulls. Those look the same
// as real nulls, so all null fields of structs are dropped, and the function returns whether it dropped any.
// Null columns stay, and so do nulls in lists, maps and values of the JSON type.
bool write_json_row(const arrow::StructArray& rows, int64_t row, int64_t max_bytes, std::string& json);

}  // namespace strain
