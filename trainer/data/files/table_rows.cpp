#include "trainer/data/files/table_rows.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/data/files/record_reader.h"
#include "trainer/io/unicode.h"

namespace strain {

size_t Row::filled() const {
  return std::ranges::count_if(fields,
                               [](const auto& field) { return !without_leading_space(field).empty(); });
}

bool TableRows::next(Row& row) {
  do {
    text_.skip_byte_order_mark();
    if (text_.at_end()) return false;
    row.line = row_line_ = text_.line();
    row.fields.clear();
    row_bytes_ = 0;
    do {
      row_bytes_ += sizeof(std::string);
      while (skips_padding_ && !row.fields.empty() && text_.take(' ')) continue;
      read_field(row.fields.emplace_back());
    } while (!text_.take_line_break() && text_.take(separator_));
  } while (row.filled() == 0);
  return true;
}

void TableRows::read_field(std::string& field) {
  while (text_.take(' ')) append(field, " ");
  if (text_.take('"')) {
    field.clear();
    read_quoted(field);
  } else {
    read_plain(field);
  }
}

void TableRows::read_plain(std::string& field) {
  do {
    append(field, text_.take_run(separator_));
  } while (!at_field_end());
}

void TableRows::read_quoted(std::string& field) {
  const int64_t first_line = text_.line();
  bool has_doubled_quotes = false;
  while (true) {
    append(field, text_.take_run('"'));
    if (text_.at_end()) {
      throw Error(
          "{}, line {}: a quote opens a field and is never closed. Close it; within a quoted field, write "
          "a quote twice.",
          text_.name(), first_line);
    }
    if (text_.take_line_break()) {
      append(field, "\n");
    } else if (text_.take('"')) {
      if (!text_.take('"')) break;
      append(field, "\"");
      has_doubled_quotes = true;
    }
  }
  std::string spaces;
  while (text_.take(' ')) append(spaces, " ");
  if (at_field_end()) return;
  // Most programs that write TSV quote nothing, so the quotes in `"Go," he said` are part of the text.
  const bool may_be_text = separator_ == '\t' || separator_ == '\n';
  if (!may_be_text || has_doubled_quotes || field.find_first_of("\t\n") != std::string::npos) {
    throw Error(
        "{}, line {}, column {}: text follows the quote that closes a field{}. Put the whole field in "
        "quotes, and write each quote within it twice.",
        text_.name(), text_.line(), text_.column(),
        first_line < text_.line() ? fmt::format(" from line {}", first_line) : "");
  }
  field = '"' + field + '"' + spaces;
  read_plain(field);
}

void TableRows::append(std::string& field, std::string_view bytes) {
  row_bytes_ += bytes.size();
  check_record_size(text_, row_line_, row_bytes_);
  field += bytes;
}

bool TableRows::at_field_end() {
  return text_.at_end() || text_.peek() == separator_ || text_.peek() == '\n' || text_.peek() == '\r';
}

}  // namespace strain
