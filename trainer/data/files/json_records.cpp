#include "trainer/data/files/json_records.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/files/json_outline.h"
#include "trainer/io/json_file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// Of a file that is one object, the member that holds the records. None if the object is itself a record.
std::optional<JsonMember> find_wrapped_list(const std::filesystem::path& file, const ReadingHints& hints) {
  TextReader text = open_data_text(file);
  const std::vector<JsonMember> members = outline_of_sole_object(text);
  std::vector<std::string> lists;
  size_t text_lists = 0;
  bool has_wanted = false;
  for (const JsonMember& member : members) {
    if (member.first_item == '{') lists.push_back(member.key);
    text_lists += member.first_item == '"' ? 1 : 0;
    has_wanted = has_wanted || is_among(member.key, hints.columns);
  }
  if (members.size() == 1 && text_lists == 1 && hints.one_column) return members.front();
  if (members.size() > 1 && text_lists == members.size()) {
    throw Error(
        "{}: the file is one object of lists, which could be columns or the parts of one record. Write "
        "one object for each record.",
        text.name());
  }
  if (has_wanted || lists.empty()) return std::nullopt;
  if (lists.size() > 1) {
    throw Error("{}: the records could be in any of the lists {}. Save the right one as a file of its own.",
                text.name(), listed(lists));
  }
  return *std::ranges::find(members, '{', &JsonMember::first_item);
}

class JsonRecords : public RecordReader {
 public:
  JsonRecords(const std::filesystem::path& file, const ReadingHints& hints)
      : text_(open_data_text(file)), takes_strings_(hints.one_column) {
    source.name = text_.name();
    if (const std::optional<JsonMember> list = find_wrapped_list(file, hints)) {
      notes.push_back(fmt::format("the records are those of the list {}", in_quotes(list->key)));
      is_wrapped_ = true;
      while (!text_.at_end() && (text_.line() < list->start.line || text_.column() < list->start.column)) {
        text_.advance();
      }
    }
    in_list_ = take('[');
  }

  bool next(RawRecord& record) override {
    if (in_list_ && take(']')) {
      in_list_ = false;
      if (is_wrapped_) return false;
      if (skip_json_space(text_)) refuse_json(text_, "more text follows the list of records");
    }
    if (in_list_ && !is_first_ && !take(',') && !text_.at_end()) {
      refuse_json(text_, "expected ',' or ']' after a record");
    }
    if (skip_json_space(text_)) text_.take_mark();
    if (!skip_json_space(text_)) {
      if (in_list_) refuse_json(text_, "the file ends inside the list of records");
      return false;
    }
    if (in_list_ && text_.peek() == ']') refuse_json(text_, "a comma follows the last record");
    is_first_ = false;
    read(record);
    return true;
  }

 private:
  bool take(char wanted) { return skip_json_space(text_) && text_.take(wanted); }

  void read(RawRecord& record) {
    const bool is_string = takes_strings_ && text_.peek() == '"';
    if (!is_string) expect_json_object(text_);
    record = {text_.place(), is_string ? R"({"text":)" : ""};
    record.start.column -= std::ssize(record.bytes);
    if (!take_json_value(text_, &record.bytes)) {
      TextReader broken(std::move(record.bytes), record.start, text_.name(), text_.role());
      refuse_json_object(broken);
    }
    if (is_string) record.bytes += '}';
  }

  TextReader text_;
  bool takes_strings_;
  bool is_wrapped_ = false;
  bool in_list_ = false;
  bool is_first_ = true;
};

}  // namespace

std::unique_ptr<RecordReader> open_json(const std::filesystem::path& file, const ReadingHints& hints) {
  return std::make_unique<JsonRecords>(file, hints);
}

}  // namespace strain
