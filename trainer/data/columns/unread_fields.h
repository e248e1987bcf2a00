// Tracks the fields of a record that nothing has read. If such a field seems to say what to train on, or to
// be part of the prompt, ignoring it would silently train the wrong model, so it is an error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/columns/field.h"

namespace strain {

inline constexpr std::string_view kVerdictConcern = "a verdict on the answer";
inline constexpr std::string_view kMediaConcern = "an image, a video or a sound for the prompt";

struct UnreadField {
  // Where the field is. The chat template may still read a message's key or a variable.
  enum class Place { kRecord, kMessage, kVariable };

  std::string name;
  std::string path;  // for example, messages[2].mask
  Place place = Place::kRecord;
  std::string_view concern;  // what the field seems to be, such as "a mask"; empty if it is harmless

  // Returns the path without indices, such as messages.mask, for the list of unread fields. Throws if the
  // field is not harmless.
  std::string name_if_harmless() const;
};

// `name` is the field's name exactly as the record has it.
UnreadField unread_field(const std::string& name, const Field& field, UnreadField::Place place);

// Appends the members of `object` that nothing has read, except for empty ones.
void add_unread_members(const Field& object, UnreadField::Place place, std::vector<UnreadField>& unread);

}  // namespace strain
