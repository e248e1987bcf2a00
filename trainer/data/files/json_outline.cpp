#include "trainer/data/files/json_outline.h"

#include <optional>
#include <utility>

#include "trainer/io/json_parser.h"

namespace strain {
namespace {

class Outliner : public JsonHandler {
 public:
  bool null() override { return on_value(ListOf::kOther); }
  bool boolean(bool /*value*/) override { return on_value(ListOf::kOther); }
  bool number_integer(int64_t /*value*/) override { return on_value(ListOf::kOther); }
  bool number_unsigned(uint64_t /*value*/) override { return on_value(ListOf::kOther); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return on_value(ListOf::kOther);
  }
  bool string(std::string& /*value*/) override { return on_value(ListOf::kStrings); }

  // An object with very many members or very long keys is not a wrapper around records, so the parser stops.
  bool key(std::string& name) override {
    constexpr size_t kMaxMembers = 1000, kMaxKeyBytes = 1 << 16;
    if (depth() > 1) return true;
    members.push_back({name});
    is_in_list_ = false;
    if (members.size() > kMaxMembers || name.size() > kMaxKeyBytes) members.clear();
    return !members.empty();
  }

  std::vector<JsonMember> members;
  std::optional<size_t> stop_at_list;  // the index of the member inside whose list the parser should stop

 protected:
  bool open(bool is_object) override {
    if (depth() != 1) return on_value(is_object ? ListOf::kObjects : ListOf::kOther);
    is_in_list_ = is_first_item_ = !is_object;
    return stop_at_list != members.size() - 1;
  }

 private:
  // Handles the start of any value. `kind` is the kind that a list gets if this value is its first item.
  bool on_value(ListOf kind) {
    if (depth() != 2 || !is_in_list_) return true;
    if (std::exchange(is_first_item_, false)) members.back().list = kind;
    if (kind != ListOf::kOther) record_bytes = 0;
    return true;
  }

  bool is_in_list_ = false;
  bool is_first_item_ = false;
};

}  // namespace

std::vector<JsonMember> outline_of_sole_object(TextReader& text) {
  if (!skip_json_space(text) || text.peek() != '{') return {};
  Outliner outliner;
  walk_json(text, outliner);
  if (skip_json_space(text)) return {};
  return std::move(outliner.members);
}

void enter_member_list(TextReader& text, size_t index) {
  Outliner outliner;
  outliner.stop_at_list = index;
  walk_json(text, outliner);
}

}  // namespace strain
