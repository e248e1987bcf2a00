#include "trainer/config/values.h"

#include <algorithm>
#include <cmath>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain::config {

void reject(const Given& given, std::string_view expected) {
  throw Error("{} is {}. Make it {}.", given.flag, in_quotes(given.text), expected);
}

double number(const Given& given, const Range& range) {
  if (const auto value = to_number(given.text, range)) return *value;
  reject(given, range.description);
}

int64_t count(const Given& given, const Range& range) { return static_cast<int64_t>(number(given, range)); }

bool boolean(const Given& given) {
  if (const auto value = to_boolean(given.text)) return *value;
  reject(given, "true or false, or give the flag alone");
}

std::string name(const Given& given) {
  if (given.text.empty()) reject(given, "a name or a path; is a shell variable unset?");
  return given.text;
}

std::string revision(const Given& given) { return given.text == "main" ? "" : name(given); }

double steps_or_fraction(const Given& given, double lowest) {
  const Range range{lowest, kLargestCount, false,
                    "a whole number of steps, or a fraction of all steps between 0 and 1"};
  const double value = number(given, range);
  if (value > 1 && value != std::floor(value)) reject(given, range.description);
  return value;
}

double interval(const Given& given) { return steps_or_fraction(given, kPositive.lowest); }

std::string choice(const Given& given, std::string_view supported, std::string_view unsupported) {
  const auto among = [&](std::string_view words) { return std::ranges::count(split(words), given.text) > 0; };
  if (among(supported)) return given.text;
  if (among(unsupported)) {
    throw Error("{} {} is not supported. The choices are {}.", given.flag, given.text,
                join_as_prose(split(supported), "and"));
  }
  reject(given, join_as_prose(split(supported), "or"));
}

void report_missing(Arguments& arguments, std::string_view flag, std::string_view example) {
  if (arguments.mistakes.mention(flag)) return;
  arguments.mistakes.add(fmt::format("{0} is required. Add it, as in {0} {1}.", flag, example));
}

std::vector<std::string> task_names(TaskList tasks) {
  std::vector<std::string> names;
  for (const TaskRules* task : tasks) names.emplace_back(task->traits.name);
  return names;
}

}  // namespace strain::config
