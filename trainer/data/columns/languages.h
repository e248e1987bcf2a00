#pragma once

#include "trainer/data/columns/columns.h"

namespace strain {

inline constexpr const char* kTranslationColumn = "translation";

// A record's text in one language. It is a member of the object in the column "translation", or else a column
// of its own. As in transformers' run_translation.py, the code "en_XX" also finds the name "en".
struct LanguageColumn {
  std::string code;
  const char* flag;  // the flag that sets the code

  // Returns the names under which the text may be found.
  std::vector<std::string> names() const;

  // Works like TextColumn::read().
  std::optional<std::string> read(const Record& record, std::vector<RecordNote>& record_notes) const;
};

}  // namespace strain
