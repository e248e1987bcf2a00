#include "trainer/data/columns/languages.h"

#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// Returns the record's "translation" object as a record. A CSV file has it as JSON text.
std::optional<Record> translations_in(const Record& record) {
  const ExactJson* column = record.find(kTranslationColumn);
  if (column == nullptr) return std::nullopt;
  Record texts;
  texts.values = *column;
  if (column->is_string())
    texts.values = parse_exact_json(column->get_ref<const std::string&>()).value_or(nullptr);
  if (!texts.values.is_object()) return std::nullopt;
  for (const auto& [language, text] : texts.values.get_ref<ExactJson::object_t&>())
    texts.columns.push_back(language);
  return texts;
}

}  // namespace

std::vector<std::string> LanguageColumn::names() const {
  const size_t region = code.find('_');
  if (region == std::string::npos) return {code};
  return {code, code.substr(0, region)};
}

std::optional<std::string> LanguageColumn::read(const Record& record,
                                                std::vector<RecordNote>& record_notes) const {
  const std::optional<Record> nested = translations_in(record);
  for (const Record* texts : {nested ? &*nested : &record, &record}) {
    for (const std::string& name : names()) {
      if (texts->find(name) != nullptr) return TextColumn{name, flag}.read(*texts, record_notes);
    }
  }
  throw Error("no text in the language {}; the record{} has {}. Set {}, or correct the record.",
              in_quotes(code), nested ? "'s translation" : "",
              listed(nested ? nested->columns : record.columns), flag);
}

}  // namespace strain
