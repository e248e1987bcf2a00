// Finding where JSON values end, by their quotes and brackets alone. That is many times faster than parsing
// them, which any thread can then do.
#pragma once

#include <string>
#include <vector>

#include "trainer/io/text_reader.h"

namespace strain {

// Moves over the string, list or object at the cursor, and appends it to `bytes` unless that is null. False
// where it is plainly broken or `bytes` outgrows a record's limit: they then end just after the fault.
bool take_json_value(TextReader& text, std::string* bytes);

struct JsonMember {
  std::string key;      // with its escapes
  TextPlace start;      // of the value
  char first_item = 0;  // the first byte within a list
};

// The members of the object that is all of the file, as far as they can be told if it is broken. None for any
// other file.
std::vector<JsonMember> outline_of_sole_object(TextReader& text);

}  // namespace strain
