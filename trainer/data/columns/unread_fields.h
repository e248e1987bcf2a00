// A field that says what to learn, or what the prompt holds, must not go unread: the model would be wrong.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/columns/field.h"

namespace strain {

struct UnreadField {
  // Where it stands. The chat template may still read a message's key or a variable.
  enum class Place { kRecord, kMessage, kVariable };

  std::string name;
  std::string path;  // messages[2].mask
  Place place = Place::kRecord;
  std::string_view concern;  // what its name and value suggest, such as "a mask"; empty if it is harmless

  // For the list of unread fields: its path without indices, as in messages.mask. An Error if it is a
  // concern.
  std::string pass() const;
};

// `name` is as the record spells it.
UnreadField unread_field(const std::string& name, const Field& field, UnreadField::Place place);

// Appends the members of `object` that nothing has read. Empty ones say nothing, and are left out.
void add_unread_members(const Field& object, UnreadField::Place place, std::vector<UnreadField>& unread);

}  // namespace strain
