#include "trainer/chat/jinja/json_value.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "runtime/error.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/printing.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/tokenizer/characters.h"

namespace strain::jinja {
namespace {

Value borrow_utf8(std::string_view text) {
  text::require_utf8(text);
  return Value::borrow(text);
}

struct JsonWriter {
  void write(const Value& value, int depth) {
    const Budget::RecursionGuard guard;
    if (value.is(Type::kText)) return write_string(value.text());
    if (value.is(Type::kDict)) return write_dict(value, depth);
    if (!value.is(Type::kList) && !value.is(Type::kTuple)) return write_scalar(value);
    out += '[';
    for (size_t i = 0; i < value.items().size(); ++i) {
      start_item(i, depth + 1);
      write(value.items()[i], depth + 1);
    }
    if (value.is_true()) start_line(depth);
    out += ']';
  }

  void write_dict(const Value& dict, int depth) {
    const auto entries = dict.items();
    CountedVector<size_t> keys(entries.size() / 2);
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = 2 * i;
    if (sorts_keys)
      std::ranges::stable_sort(keys,
                               [&](size_t a, size_t b) { return std::is_lt(order(entries[a], entries[b])); });
    out += '{';
    for (size_t i = 0; i < keys.size(); ++i) {
      start_item(i, depth + 1);
      if (const Value& key = entries[keys[i]]; key.is(Type::kText)) {
        write_string(key.text());
      } else {
        out += '"';
        write_scalar(key);
        out += '"';
      }
      out += key_separator.text();
      write(entries[keys[i] + 1], depth + 1);
    }
    if (!keys.empty()) start_line(depth);
    out += '}';
  }

  void write_scalar(const Value& value) {
    if (value.is(Type::kNone)) {
      out += "null";
    } else if (value.is(Type::kBoolean)) {
      out += value.is_true() ? "true" : "false";
    } else if (value.is(Type::kFloat) && !std::isfinite(value.real())) {
      out += std::isnan(value.real()) ? "NaN" : value.real() < 0 ? "-Infinity" : "Infinity";
    } else if (value.is_number()) {
      out += to_repr(value).text();
    } else {
      value.refuse("a value that JSON can hold");
    }
  }

  void write_string(std::string_view text) {
    constexpr std::string_view kEscaped = "\"\\\n\r\t\b\f", kEscapes = "\"\\nrtbf";
    Budget::charge_characters(text.size());
    out += '"';
    size_t done = 0;
    text::for_characters(text, [&](char32_t code, std::string_view bytes) {
      if (code >= ' ' && code != '"' && code != '\\' && (code <= '~' || !is_ascii)) return;
      const size_t at = bytes.data() - text.data();
      out += text.substr(done, at - done);
      done = at + bytes.size();
      if (const size_t found = kEscaped.find(bytes); found != std::string_view::npos) {
        out += {'\\', kEscapes[found]};
      } else if (const uint32_t number = code; number <= 0xFFFF) {
        out += fmt::format("\\u{:04x}", number);
      } else {
        out += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (number >> 10), 0xDC00 + (number & 0x3FF));
      }
    });
    out.append(text.substr(done)) += '"';
  }

  void start_item(size_t index, int depth) {
    if (index > 0) out += item_separator.text();
    start_line(depth);
  }

  void start_line(int depth) {
    if (!indent.is(Type::kNone)) out.append("\n").append(repeat(indent.text(), depth));
  }

  bool is_ascii = false;
  bool sorts_keys = false;
  Value indent;
  Value item_separator = ", ", key_separator = ": ";
  CountedString out;
};

}  // namespace

Value from_json(const ExactJson& json, int depth) {
  if (json.is_string()) return borrow_utf8(json.get_ref<const std::string&>());
  if (json.is_null()) return nullptr;
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) return Value::long_integer(json.dump());
  if (json.is_number()) return json.get<int64_t>();
  if (const auto digits = long_integer_digits(json)) return Value::long_integer(*digits);
  if (depth >= kMaxValueDepth) throw Error("a value is nested more than {} deep", kMaxValueDepth);
  Items items;
  items.reserve(json.size() * (json.is_object() ? 2 : 1));
  for (auto each = json.begin(); each != json.end(); ++each) {
    if (json.is_object()) items.push_back(borrow_utf8(each.key()));
    items.push_back(from_json(*each, depth + 1));
  }
  return {std::move(items), json.is_object() ? Type::kDict : Type::kList};
}

Value to_json(const Value& value, Arguments& options) {
  const auto [is_ascii, indent, separators, sorts_keys] = options.bind(
      {{"ensure_ascii", false}, {"indent", nullptr}, {"separators", nullptr}, {"sort_keys", false}});
  JsonWriter writer{.is_ascii = is_ascii.is_true(), .sorts_keys = sorts_keys.is_true(), .indent = indent};
  if (indent.is_integral()) writer.indent = repeat(" ", indent.integer());
  if (!indent.is(Type::kNone)) writer.item_separator = ",";
  if (!separators.is(Type::kNone)) {
    const Items pair = unpack(separators, 2);
    writer.item_separator = pair[0];
    writer.key_separator = pair[1];
  }
  // Python validates the indent and the separators even if they go unused, except when the value is a string.
  for (const Value* part : {&writer.item_separator, &writer.key_separator, &writer.indent}) {
    const bool is_valid = part->is(Type::kText) || (part == &writer.indent && part->is(Type::kNone));
    if (!is_valid && !value.is(Type::kText)) part->refuse("a string as an indent or a separator");
  }
  writer.write(value, 0);
  return std::move(writer.out);
}

}  // namespace strain::jinja
