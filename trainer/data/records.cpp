#include "trainer/data/records.h"

#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/io/json_file.h"
#include "trainer/io/unicode.h"

namespace strain {

const ExactJson* Record::find(const std::string& name) const {
  if (const auto exact = values.find(name); exact != values.end()) return &*exact;
  std::vector<std::string> alike;
  std::ranges::copy_if(
      columns, std::back_inserter(alike),
      [wanted = folded(name)](const std::string& column) { return folded(column) == wanted; });
  if (alike.size() > 1) {
    throw Error("the column {} could be any of {}. Rename the others.", in_quotes(name), listed(alike));
  }
  return alike.empty() ? nullptr : &values[alike.front()];
}

namespace {

Record all_columns(const RecordSource& source, RawRecord raw) {
  Record record{.line = raw.start.line, .columns = source.columns, .is_text_line = source.is_plain_text};
  if (source.columns.empty()) {
    if (std::optional<ExactJson> values = parse_exact_json(raw.bytes)) {
      record.values = std::move(*values);
    } else {
      // This slower parser reports the line and the column of the mistake.
      TextReader text(std::move(raw.bytes), raw.start, source.name, kDataRole);
      record.values = read_json_record(text);
    }
    for (const auto& [name, value] : record.values.get_ref<ExactJson::object_t&>())
      record.columns.push_back(name);
    return record;
  }
  // A table's column names are known to be unique, so they are appended without a search for duplicates.
  auto& cells = record.values.get_ref<ExactJson::object_t&>();
  cells.reserve(source.columns.size());
  size_t start = 0;
  for (const std::string& column : source.columns) {
    const size_t end = std::min(raw.bytes.find('\0', start), raw.bytes.size());
    cells.emplace_back(column, raw.bytes.substr(start, end - start));
    start = end + 1;
  }
  return record;
}

}  // namespace

Record decode(const RecordSource& source, RawRecord raw) {
  Record record = all_columns(source, std::move(raw));
  if (source.kept_columns.empty()) return record;
  const auto is_dropped = [&](const std::string& column) { return !is_among(column, source.kept_columns); };
  for (const std::string& column : record.columns) {
    if (is_dropped(column)) record.values.erase(column);
  }
  std::erase_if(record.columns, is_dropped);
  return record;
}

}  // namespace strain
