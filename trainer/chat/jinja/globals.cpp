#include "trainer/chat/jinja/globals.h"

#include <algorithm>
#include <utility>

#include "runtime/error.h"
#include "trainer/chat/jinja/compare.h"
#include "trainer/chat/jinja/iteration.h"
#include "trainer/chat/jinja/printing.h"
#include "trainer/io/unicode.h"

namespace strain::jinja {
namespace {

constexpr int64_t kMaxRangeItems = 100'000;  // the same limit as in Jinja's sandbox
constexpr size_t kMaxRaisedBytes = 1000, kMaxDateFormatBytes = 1000;

Value make_range(Arguments& arguments) {
  auto [start, stop, step] = arguments.bind_by_position({{"stop"}, {"stop", 0}, {"step", 1}});
  if (arguments.by_position.size() == 1) std::swap(start, stop);
  const int64_t end = stop.integer(), stride = step.integer();
  if (stride == 0) throw Error("the step of a range is zero");
  Items items;
  for (int64_t number = start.integer(); stride > 0 ? number < end : number > end;) {
    if (std::ssize(items) == kMaxRangeItems) throw Error("a range has more than {} items", kMaxRangeItems);
    items.emplace_back(number);
    if (__builtin_add_overflow(number, stride, &number)) break;
  }
  return {std::move(items), Type::kRange};
}

// Returns the entries that Python's dict() would build from the arguments.
Items entries_from(const Arguments& arguments) {
  if (arguments.by_position.size() > 1) throw Error("expected at most one dict or list of pairs");
  Items entries;
  for (const Value& source : arguments.by_position) {
    if (source.is(Type::kUndefined)) source.refuse("a dict or a list of pairs");
    for (const Value& pair : source.is(Type::kDict) ? pairs_of(source) : items_of(source)) {
      const Items entry = unpack(pair, 2);
      set_entry(entries, entry[0], entry[1]);
    }
  }
  for (size_t i = 0; i < arguments.by_name.size(); i += 2)
    set_entry(entries, arguments.by_name[i], arguments.by_name[i + 1]);
  return entries;
}

Value make_joiner(Arguments& arguments) {
  const Value separator = arguments.bind({{"sep", ", "}})[0];
  return make_function(
      [separator, is_used = false](Arguments& none) mutable {
        none.expect_none();
        return std::exchange(is_used, true) ? separator : "";
      },
      separator.depth());
}

[[noreturn]] Value raise_exception(Arguments& arguments) {
  const Value message = to_text(arguments.bind({{"message"}})[0]);
  const std::string_view start = message.text().substr(0, kMaxRaisedBytes);
  throw Error("the template raises the error {:?}", start.substr(0, valid_utf8_bytes(start)));
}

// Implements strftime_now(). %z and %Z give nothing, since Python's datetime.now() has no time zone. %f gives
// zeros, since `now` has no microseconds.
Value format_date(std::tm now, std::string_view format) {
  if (format.size() > kMaxDateFormatBytes || format.find('\0') != std::string_view::npos)
    refuse_unsupported("the date format " + in_quotes(format));
  std::string pattern = " ";  // the space ensures that strftime returns 0 only on failure
  for (size_t i = 0; i < format.size(); ++i) {
    const std::string_view piece = format.substr(i, format[i] == '%' ? 2 : 1);
    pattern += piece == "%f" ? "000000" : piece == "%z" || piece == "%Z" ? "" : piece;
    i += piece.size() - 1;
  }
  timegm(&now);  // fills in the day of the week and of the year
  CountedString date(64 * pattern.size(), ' ');
  date.resize(std::strftime(date.data(), date.size(), pattern.c_str(), &now));
  if (date.empty() || valid_utf8_bytes(date) < date.size())
    refuse_unsupported("the date format " + in_quotes(format));
  return Value(std::move(date)).part(1);
}

}  // namespace

Globals::~Globals() {
  for (const auto& each : namespaces_) each->entries.clear();
}

Value Globals::make_namespace(Arguments& arguments) {
  const Items entries = entries_from(arguments);
  const std::shared_ptr<Namespace> made = namespaces_.emplace_back(make_counted<Namespace>());
  for (size_t i = 0; i < entries.size(); i += 2) made->set(entries[i], entries[i + 1]);
  return {made, Type::kNamespace};
}

Value Globals::find(std::string_view name) {
  if (name == "range") return make_function(make_range);
  if (name == "joiner") return make_function(make_joiner);
  if (name == "raise_exception") return make_function(raise_exception);
  if (name == "namespace")
    return make_function([this](Arguments& arguments) { return make_namespace(arguments); });
  if (name == "dict")
    return make_function([](Arguments& arguments) { return Value(entries_from(arguments), Type::kDict); });
  if (name == "strftime_now") {
    return make_function(
        [this](Arguments& arguments) { return format_date(now_, arguments.bind({{"format"}})[0].text()); });
  }
  if (name == "cycler" || name == "lipsum" || name == "self") {
    return make_function([name](Arguments&) -> Value { refuse_unsupported(in_quotes(name)); });
  }
  return Value::missing(Value::borrow(name));
}

}  // namespace strain::jinja
