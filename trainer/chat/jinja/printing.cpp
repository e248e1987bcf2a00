#include "trainer/chat/jinja/printing.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "trainer/chat/jinja/python_characters.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/tokenizer/characters.h"

namespace strain::jinja {
namespace {

void append_repr(const Value& value, CountedString& out);

void append_string_repr(std::string_view text, CountedString& out) {
  Budget::charge_characters(text.size());
  const auto has = [&](char quote) { return text.find(quote) != std::string_view::npos; };
  const char quote = has('\'') && !has('"') ? '"' : '\'';
  out += quote;
  text::for_characters(text, [&](char32_t code, std::string_view bytes) {
    const auto number = static_cast<uint32_t>(code);
    if (bytes[0] == quote || code == '\\') out += '\\';
    if (is_printable(code)) {
      out += bytes;
    } else if (code == '\n' || code == '\r' || code == '\t') {
      out += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else if (code <= 0xFF) {
      out += fmt::format("\\x{:02x}", number);
    } else {
      out += code <= 0xFFFF ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
    }
  });
  out += quote;
}

void append_items_repr(const Value& value, const char* open, const char* close, CountedString& out) {
  out += open;
  for (size_t i = 0; i < value.items().size(); ++i) {
    if (i > 0) out += value.is(Type::kDict) && i % 2 == 1 ? ": " : ", ";
    append_repr(value.items()[i], out);
  }
  out += close;
}

void append_repr(const Value& value, CountedString& out) {
  const Budget::RecursionGuard guard;
  switch (value.type()) {
    case Type::kUndefined:
      out += "Undefined";
      break;
    case Type::kNone:
      out += "None";
      break;
    case Type::kBoolean:
      out += value.is_true() ? "True" : "False";
      break;
    case Type::kInteger:
      out += std::to_string(value.integer());
      break;
    case Type::kLongInteger:
      out += value.digits();
      break;
    case Type::kFloat:
      out += float_repr(value.real());
      break;
    case Type::kText:
      if (value.is_markup()) out += "Markup(";
      append_string_repr(value.text(), out);
      if (value.is_markup()) out += ')';
      break;
    case Type::kList:
      return append_items_repr(value, "[", "]", out);
    case Type::kTuple:
      return append_items_repr(value, "(", value.items().size() == 1 ? ",)" : ")", out);
    case Type::kDictKeys:
      return append_items_repr(value, "dict_keys([", "])", out);
    case Type::kDictValues:
      return append_items_repr(value, "dict_values([", "])", out);
    case Type::kDictItems:
      return append_items_repr(value, "dict_items([", "])", out);
    case Type::kDict:
      return append_items_repr(value, "{", "}", out);
    // For most other types, Python prints a memory address, which cannot be reproduced.
    default:
      refuse_unsupported(fmt::format("printing {}", value.kind()));
  }
}

}  // namespace

Value to_text(const Value& value) {
  if (value.is(Type::kText)) return value;
  return value.is(Type::kUndefined) ? "" : to_repr(value);
}

Value to_repr(const Value& value) {
  CountedString text;
  append_repr(value, text);
  return text;
}

std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

Value escape_html(const Value& value) {
  if (value.is_markup()) return value;
  Value text = to_text(value);
  for (const auto& [character, entity] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}}) {
    text = replace(text, character, entity);
  }
  return text.as_markup();
}

}  // namespace strain::jinja
