// Finds the structure of a JSON file that is one object, without keeping its values in memory.
#pragma once

#include <string>
#include <vector>

#include "trainer/io/text_reader.h"

namespace strain {

// Says what a list holds, judging by its first item. kOther also stands for a value that is not a list.
enum class ListOf { kOther, kObjects, kStrings };

struct JsonMember {
  std::string key;
  ListOf list = ListOf::kOther;
};

// Returns the members of the object if the file is exactly one object, and none otherwise. Throws if the file
// starts with an invalid object.
std::vector<JsonMember> outline_of_sole_object(TextReader& text);

// Moves from the start of such a file to just inside the list that is member number `index`.
void enter_member_list(TextReader& text, size_t index);

}  // namespace strain
