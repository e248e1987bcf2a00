#include "trainer/data/files/json_records.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/files/json_outline.h"
#include "trainer/io/file.h"
#include "trainer/io/json_parser.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// For a file that is one object, returns the index of the member that holds the records. Returns nothing if
// the object is itself a record.
std::optional<size_t> find_wrapped_list(const std::string& file, const std::vector<JsonMember>& members,
                                        const ReadingHints& hints) {
  std::vector<std::string> lists;
  size_t text_lists = 0;
  bool has_wanted = false;
  for (const JsonMember& member : members) {
    if (member.list == ListOf::kObjects) lists.push_back(member.key);
    text_lists += member.list == ListOf::kStrings ? 1 : 0;
    has_wanted = has_wanted || is_among(member.key, hints.columns);
  }
  if (members.size() == 1 && text_lists == 1 && hints.one_column) return 0;
  if (members.size() > 1 && text_lists == members.size()) {
    throw Error(
        "{}: the file is one object of lists, which could be columns or the parts of one record. Write "
        "one object for each record.",
        file);
  }
  if (has_wanted || lists.empty()) return std::nullopt;
  if (lists.size() > 1) {
    throw Error("{}: the records could be in any of the lists {}. Save the right one as a file of its own.",
                file, listed(lists));
  }
  return std::ranges::find(members, ListOf::kObjects, &JsonMember::list) - members.begin();
}

// Returns whether a line that starts with an object holds exactly that object, assuming that the file is
// valid JSON. In valid JSON, '{' follows '}' only where one record ends and the next begins.
bool is_whole_record(std::string_view line, char next_line_start) {
  constexpr std::string_view kSpace = " \t\r";
  if (next_line_start != '{') return false;
  for (size_t at = 0; (at = line.find('}', at)) != std::string_view::npos;) {
    at = line.find_first_not_of(kSpace, at + 1);
    if (at == std::string_view::npos) return true;
    if (line[at] == '{' || line.substr(at).starts_with("\uFEFF")) return false;
  }
  return false;
}

class JsonRecords : public RecordReader {
 public:
  JsonRecords(const std::filesystem::path& file, const ReadingHints& hints)
      : text_(open_data_text(file)), takes_strings_(hints.one_column) {
    source.name = text_.name();
    TextReader whole = open_data_text(file);
    const std::vector<JsonMember> members = outline_of_sole_object(whole);
    if (const std::optional<size_t> list = find_wrapped_list(source.name, members, hints)) {
      notes.push_back(fmt::format("the records are those of the list {}", in_quotes(members[*list].key)));
      enter_member_list(text_, *list);
      is_wrapped_ = true;
    }
    in_list_ = is_wrapped_ || take('[');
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
    if (skip_json_space(text_)) text_.skip_byte_order_mark();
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
    if (!is_string && !in_list_ && take_whole_line(record.bytes)) return;
    JsonHandler checker;
    walk_json(text_, checker, &record.bytes);
    if (is_string) record.bytes += '}';
  }

  // This is the fast path for JSON Lines. One thread splits the file into records for all the others, so it
  // avoids parsing them. Returns false if the record may not be exactly one line.
  bool take_whole_line(std::string& bytes) {
    if (text_.line() <= searched_line_) return false;
    searched_line_ = text_.line();
    for (size_t wanted = 1; wanted <= kMaxTextBytes;) {
      const std::string_view text = text_.ahead(wanted);
      if (const size_t end = text.find('\n'); end < text.size() - 1) {
        if (end > kMaxTextBytes || !is_whole_record(text.substr(0, end), text[end + 1])) return false;
        bytes = text.substr(0, end);
        text_.skip(end);
        return true;
      }
      if (text.size() < wanted) break;
      wanted = 2 * text.size();
    }
    searched_line_ = INT64_MAX;  // this is the last line, or lines are very long or end in CR alone
    return false;
  }

  TextReader text_;
  bool takes_strings_;
  bool is_wrapped_ = false;
  bool in_list_ = false;
  bool is_first_ = true;
  int64_t searched_line_ = 0;  // the last line that take_whole_line() has examined
};

}  // namespace

std::unique_ptr<RecordReader> open_json(const std::filesystem::path& file, const ReadingHints& hints) {
  return std::make_unique<JsonRecords>(file, hints);
}

}  // namespace strain
