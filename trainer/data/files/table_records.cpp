#include "trainer/data/files/table_records.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/files/table_rows.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr size_t kSampleRows = 40;
constexpr size_t kMaxTitleRows = 10;

// One candidate for how a table is laid out, and how well the file's first rows agree with it.
struct Layout {
  char separator = ',';
  size_t title_rows = 0;
  bool names_wanted = false;   // whether the header has a column that the task looks for
  bool has_columns = false;    // whether the header has more than one column
  bool has_even_rows = false;  // whether most rows are as wide as the header

  auto score() const {
    return std::tuple(names_wanted, has_even_rows && has_columns, has_even_rows && names_wanted, has_columns,
                      kMaxTitleRows - title_rows);
  }
};

// Returns whether the row has `width` fields, not counting blank ones at its end.
bool fits(const Row& row, size_t width) {
  return row.fields.size() >= width &&
         std::all_of(row.fields.begin() + static_cast<ptrdiff_t>(width), row.fields.end(),
                     [](const std::string& field) { return without_leading_space(field).empty(); });
}

// Returns the number of fields up to the last one that is not blank.
size_t used_width(const Row& row) {
  size_t width = row.fields.size();
  while (without_leading_space(row.fields[width - 1]).empty()) --width;
  return width;
}

size_t wanted_names(const Row& row, const ReadingHints& hints) {
  return std::ranges::count_if(row.fields,
                               [&](const std::string& name) { return is_among(name, hints.columns); });
}

std::vector<Row> first_rows(const std::filesystem::path& file, char separator) {
  std::vector<Row> rows;
  TableRows reader(open_data_text(file), separator);
  try {
    int64_t bytes = 0;
    for (Row row; rows.size() < kSampleRows && bytes < kMaxTextBytes && reader.next(row);) {
      for (const std::string& field : row.fields) bytes += std::ssize(field) + int64_t{sizeof(std::string)};
      rows.push_back(row);
    }
  } catch (const Error&) {
    // A wrong separator can cause errors by itself. A real error comes up again when the records are read.
    rows.push_back({.fields = {"?"}});
  }
  return rows;
}

// Evaluates the layout whose header is rows[title_rows].
Layout evaluate_layout(std::span<const Row> rows, char separator, size_t title_rows,
                       const ReadingHints& hints) {
  const size_t width = used_width(rows[title_rows]);
  const std::span body = rows.subspan(title_rows + 1);
  const size_t even = std::ranges::count_if(body, [&](const Row& row) { return fits(row, width); });
  // If the header has one column, a single row that splits shows that the separator is only punctuation.
  return {separator, title_rows, wanted_names(rows[title_rows], hints) > 0, width > 1,
          width > 1 ? 2 * even >= body.size() : even == body.size()};
}

// Finds the best layout for one separator. The header is the first row that names a wanted column. If there
// is none, it is the first row with several fields, provided that the rows below have the same width.
Layout try_separator(const std::filesystem::path& file, char separator, const ReadingHints& hints) {
  const std::vector<Row> rows = first_rows(file, separator);
  if (rows.empty()) return {separator};
  const std::span top(rows.data(), std::min(rows.size(), kMaxTitleRows + 1));
  const auto named = std::ranges::find_if(top, [&](const Row& row) { return wanted_names(row, hints) > 0; });
  // If an earlier row is just as wide, a single wanted name is more likely to be a value than a header.
  const auto could_be_header = [&](const Row& row) {
    return row.filled() > 1 && row.filled() >= named->filled() && used_width(row) == used_width(*named);
  };
  if (named != top.end() &&
      (wanted_names(*named, hints) > 1 || std::none_of(top.begin(), named, could_be_header))) {
    return evaluate_layout(rows, separator, named - top.begin(), hints);
  }
  const size_t wide =
      std::ranges::find_if(top, [](const Row& row) { return used_width(row) > 1; }) - top.begin();
  const bool has_title = wide < top.size() && wide + 1 < rows.size() &&
                         evaluate_layout(rows, separator, wide, hints).has_even_rows;
  return evaluate_layout(rows, separator, has_title ? wide : 0, hints);
}

Layout find_layout(const std::filesystem::path& file, const ReadingHints& hints) {
  std::vector<Layout> layouts;
  // If two layouts score the same, the earlier separator wins.
  for (const char separator : std::string_view(format_ending(file) == ".tsv" ? "\t\n,;|" : "\n,;\t|")) {
    layouts.push_back(try_separator(file, separator, hints));
  }
  return *std::ranges::max_element(layouts, {}, &Layout::score);
}

class TableRecords : public RecordReader {
 public:
  TableRecords(const std::filesystem::path& file, const Layout& layout)
      : rows_(open_data_text(file), layout.separator), separator_(layout.separator) {
    source.name = file;
    for (size_t i = 0; i <= layout.title_rows; ++i) {
      if (!rows_.next(header_)) return;
    }
    if (layout.title_rows > 0) {
      notes.push_back(fmt::format("line {} is the header; what is above it is not read", header_.line));
    }
    header_.fields.resize(used_width(header_));
    name_columns();
  }

  bool next(RawRecord& record) override {
    do {
      if (!rows_.next(row_)) return false;
    } while (repeats_header());
    const size_t width = header_.fields.size();
    if (!fits(row_, width)) refuse_width();
    record = {{.line = row_.line}};
    for (size_t i = first_named_; i < width; ++i) {
      if (i > first_named_) record.bytes += '\0';
      record.bytes += row_.fields[i];
    }
    return true;
  }

 private:
  void name_columns() {
    std::set<std::string> seen;
    for (const std::string& field : header_.fields) {
      std::string name(trimmed(field));
      // pandas writes its index first, with no name.
      if (name.empty() && source.columns.empty()) {
        ++first_named_;
        continue;
      }
      if (name.empty()) name = fmt::format("column {}", first_named_ + source.columns.size() + 1);
      if (!seen.insert(name).second) {
        throw Error("{}, line {}: the header has the column {} twice. Rename one.", source.name, header_.line,
                    in_quotes(name));
      }
      source.columns.push_back(std::move(name));
    }
    const auto is_padded = [](const std::string& name) { return name.starts_with(' '); };
    if (header_.fields.size() > 1 && std::ranges::all_of(std::span(header_.fields).subspan(1), is_padded)) {
      rows_.skip_padding();
    }
  }

  // The header appears again where files were joined with cat.
  bool repeats_header() {
    if (source.columns.size() < 2 || !fits(row_, header_.fields.size()) ||
        !std::ranges::equal(header_.fields, std::span(row_.fields).first(header_.fields.size()), {},
                            without_leading_space, without_leading_space)) {
      return false;
    }
    if (!std::exchange(has_repeats_, true)) {
      notes.push_back(
          fmt::format("rows that repeat the header are not read, the first on line {}", row_.line));
    }
    return true;
  }

  [[noreturn]] void refuse_width() const {
    const size_t width = header_.fields.size();
    throw Error("{}, line {}: the row has {} {}, and the header on line {} has {}. {}", source.name,
                row_.line, row_.fields.size(), row_.fields.size() == 1 ? "field" : "fields", header_.line,
                width,
                row_.fields.size() < width
                    ? "Complete the row, or put a text that has line breaks in double quotes."
                    : fmt::format("Put a text that has {} in double quotes.", in_quotes({&separator_, 1})));
  }

  TableRows rows_;
  char separator_;
  Row header_, row_;
  size_t first_named_ = 0;
  bool has_repeats_ = false;
};

}  // namespace

std::unique_ptr<RecordReader> open_table(const std::filesystem::path& file, const ReadingHints& hints) {
  return std::make_unique<TableRecords>(file, find_layout(file, hints));
}

}  // namespace strain
