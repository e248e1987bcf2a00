#include "trainer/chat/jinja/access.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/jinja/builtins.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/loop.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/chat/jinja/text_builder.h"
#include "trainer/io/unicode.h"

namespace strain::jinja {
namespace {

// Lists the public attributes that Python has for this type and this engine lacks. Using one throws, because
// treating it as undefined could silently change the output.
std::string_view unsupported_attributes(const Value& subject) {
  if (subject.is_number()) {
    return " as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag "
           "is_integer numerator real to_bytes ";
  }
  if (subject.is_markup()) return " escape striptags unescape ";
  if (subject.is_dict_view()) return " isdisjoint mapping ";
  if (subject.is(Type::kRange)) return " start step stop ";
  if (subject.is(Type::kGenerator)) return " close gi_running gi_suspended gi_yieldfrom send throw ";
  if (subject.is(Type::kFunction))
    return " arguments caller catch_kwargs catch_varargs explicit_caller fromkeys name sep used ";
  return "";
}

bool is_mutating_dict_method(std::string_view name) {
  return name == "clear" || name == "pop" || name == "popitem" || name == "setdefault" || name == "update";
}

std::optional<Value> find_item(const Value& subject, const Value& key) {
  if (subject.is(Type::kDict)) {
    const Value* found = find_entry(subject.items(), key);
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  if (!key.is_integral() || !(subject.is_indexed() || subject.is(Type::kText))) return std::nullopt;
  const int64_t index = key.integer() < 0 ? key.integer() + length_of(subject) : key.integer();
  if (index < 0) return std::nullopt;
  if (subject.is_indexed())
    return index < length_of(subject) ? std::optional(subject.items()[index]) : std::nullopt;
  const Value rest = subject.part(offset_of_character(subject.text(), index));
  return rest.is_true() ? std::optional(rest.part(0, first_character(rest.text()).bytes)) : std::nullopt;
}

// Resolves a slice's bound, and clamps it to a sequence of `length` items.
int64_t bound_within(const Value& bound, int64_t length, int64_t step, bool is_start) {
  const int64_t lowest = step > 0 ? 0 : -1, highest = step > 0 ? length : length - 1;
  if (bound.is(Type::kNone)) return is_start == (step > 0) ? lowest : highest;
  return std::clamp(bound.integer() < 0 ? bound.integer() + length : bound.integer(), lowest, highest);
}

}  // namespace

std::optional<Value> find_python_attribute(const Value& subject, const Value& name) {
  if (subject.is(Type::kUndefined))
    subject.refuse(fmt::format("a value with the attribute {}", in_quotes(name.text())));
  if (subject.is(Type::kNamespace)) {
    const Value* found = find_entry(static_cast<Namespace&>(subject.object()).entries, name);
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  if (subject.is(Type::kLoop)) return Loop::attribute(subject, name.text());
  if (const Builtin* method = find_method(subject, name.text())) {
    return make_function([=](Arguments& arguments) { return method->apply(subject, arguments); },
                         subject.depth());
  }
  // The sandbox hides these methods, which also hides any item of the same name.
  if (subject.is(Type::kDict) && is_mutating_dict_method(name.text())) return Value::missing(name);
  if (const std::string_view unsupported = unsupported_attributes(subject); !unsupported.empty()) {
    Budget::charge_characters(name.text().size() + unsupported.size());
    if (unsupported.find(fmt::format(" {} ", name.text())) != std::string_view::npos) {
      refuse_unsupported(fmt::format("the attribute {} of {}", in_quotes(name.text()), subject.kind()));
    }
  }
  return std::nullopt;
}

Value get_attribute(const Value& subject, const Value& name) {
  if (auto attribute = find_python_attribute(subject, name)) return std::move(*attribute);
  if (auto item = find_item(subject, name)) return std::move(*item);
  return Value::missing(name);
}

Value get_item(const Value& subject, const Value& key) {
  if (auto item = find_item(subject, key)) return std::move(*item);
  if (key.is(Type::kText)) return find_python_attribute(subject, key).value_or(Value::missing(key));
  if (subject.is(Type::kUndefined)) subject.refuse("a list or a dict");
  return {};
}

Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  if (!subject.is_indexed() && !subject.is(Type::kText)) subject.refuse("a list or a string to slice");
  const int64_t length = length_of(subject);
  const int64_t stride = step.is(Type::kNone) ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) throw Error("the step of a slice is zero");
  const int64_t first = bound_within(start, length, stride, true),
                end = bound_within(stop, length, stride, false);
  if (stride == 1) {
    const int64_t count = std::max<int64_t>(end - first, 0);
    if (subject.is_indexed()) return subject.part(first, count);
    const Value rest = subject.part(offset_of_character(subject.text(), first));
    return rest.part(0, offset_of_character(rest.text(), count));
  }
  const Items all = items_of(subject);
  Items chosen;
  for (int64_t i = first; stride > 0 ? i < end : i > end; i += stride) chosen.push_back(all[i]);
  if (subject.is_indexed()) return {std::move(chosen), subject.type()};
  TextBuilder text;
  for (const Value& character : chosen) text.append_string(character);
  return text.take().as_markup(subject.is_markup());
}

void Namespace::set(const Value& name, Value value) {
  if (name.is(Type::kText) && name.text().starts_with('_')) {
    throw Error("a namespace cannot hold {}, since that name starts with an underscore",
                in_quotes(name.text()));
  }
  set_entry(entries, name, std::move(value));
}

}  // namespace strain::jinja
