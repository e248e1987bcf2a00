#include "trainer/io/json_file.h"

#include <algorithm>
#include <set>

#include "runtime/error.h"
#include "trainer/io/exact_json.h"
#include "trainer/io/file.h"
#include "trainer/io/json_parser.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// Collects an object's members while it is parsed. add() returns the place for the new key's value, or null
// if the object already has that key.
template <class Json>
class Members {
 public:
  Json* add(const std::string& key) {
    const auto [member, is_new] = members_.try_emplace(key);
    return is_new ? &member->second : nullptr;
  }

  Json finish() { return std::move(members_); }

 private:
  typename Json::object_t members_;
};

// nlohmann's ordered object searches all its keys for each new one, and copies all its values whenever it
// grows. Both would be quadratic, so the members are collected here first.
template <>
class Members<ExactJson> {
 public:
  ExactJson* add(const std::string& key) {
    constexpr size_t kFewKeys = 16;
    const std::span first(members_.data(), std::min(members_.size(), kFewKeys));
    if (std::ranges::count(first, key, &Member::first) > 0) return nullptr;
    if (members_.size() >= kFewKeys && !later_keys_.insert(key).second) return nullptr;
    return &members_.emplace_back(key, nullptr).second;
  }

  ExactJson finish() {
    return ExactJson::object_t(std::make_move_iterator(members_.begin()),
                               std::make_move_iterator(members_.end()));
  }

 private:
  using Member = std::pair<std::string, ExactJson>;

  std::vector<Member> members_;
  std::set<std::string> later_keys_;
};

template <class Json>
// Builds a JSON value from the parser's events.
class Builder : public JsonHandler {
 public:
  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(int64_t value) override { return put(value); }
  bool number_unsigned(uint64_t value) override { return put(value); }
  bool string(std::string& value) override { return put(value); }

  // The parser also calls this for an integer beyond 64 bits, which it has rounded.
  bool number_float(double value, const std::string& text) override {
    if constexpr (std::is_same_v<Json, ExactJson>) {
      if (text.find_first_not_of("-0123456789") == std::string::npos) return put(long_integer(text));
    }
    return put(value);
  }

  bool key(std::string& name) override {
    Open& object = open_.back();
    object.member = object.members.add(name);
    if (object.member == nullptr) fault = fmt::format("the key {} appears twice", in_quotes(name));
    return fault.empty();
  }

  Json result;

 protected:
  bool open(bool is_object) override {
    open_.push_back({is_object});
    return true;
  }

  void close() override {
    Json value = open_.back().is_object ? open_.back().members.finish() : Json(std::move(open_.back().items));
    open_.pop_back();
    put(std::move(value));
  }

 private:
  struct Open {
    bool is_object = false;
    typename Json::array_t items;
    Members<Json> members;
    Json* member = nullptr;  // the value of the latest key
  };
  static_assert(std::is_nothrow_move_constructible_v<Open>, "a copy would leave `member` dangling");

  bool put(Json value) {
    if (open_.empty()) {
      result = std::move(value);
    } else if (open_.back().is_object) {
      *open_.back().member = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  std::vector<Open> open_;
};

template <class Json>
Json read_sole_object(TextReader& text) {
  if (!skip_json_space(text)) refuse_json(text, "the file is empty");
  expect_json_object(text);
  Builder<Json> builder;
  walk_json(text, builder);
  if (skip_json_space(text)) refuse_json(text, "more text follows the object's closing brace");
  return std::move(builder.result);
}

}  // namespace

nlohmann::json read_json_object(const std::filesystem::path& file, std::string_view role) {
  TextReader text(read_text(file, role), {}, file, role);
  return read_sole_object<nlohmann::json>(text);
}

ExactJson read_json_record(TextReader& text) { return read_sole_object<ExactJson>(text); }

nlohmann::json parse_json(std::string_view text) {
  Builder<nlohmann::json> builder;
  if (!walk_json(text, builder)) return nullptr;
  return std::move(builder.result);
}

std::optional<ExactJson> parse_exact_json(std::string_view text) {
  Builder<ExactJson> builder;
  // nlohmann's parser would treat a zero byte as the end of the text.
  if (text.find('\0') != std::string_view::npos || !walk_json(text, builder)) return std::nullopt;
  return std::optional<ExactJson>(std::in_place, std::move(builder.result));
}

}  // namespace strain
