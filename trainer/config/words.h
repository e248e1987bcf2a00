// Reading the words that people type, on the command line and in the configuration alike.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/config/settings.h"

namespace strain::config {

// The numbers that a setting takes.
struct Range {
  double lowest;
  double highest;
  bool whole;
  const char* description;
};

constexpr double kLargestCount = 2147483647;  // so that the product of two counts fits in 64 bits
constexpr Range kCount{1, kLargestCount, true, "a whole number from 1 to 2147483647"};
constexpr Range kCountOrZero{0, kLargestCount, true, "a whole number from 0 to 2147483647"};
constexpr Range kNonNegative{0, 3e38, false, "a finite number, 0 or more"};
constexpr Range kPositive{1e-45, 3e38, false, "a finite number above 0"};
constexpr Range kShare{0, 1, false, "a number from 0 to 1"};
constexpr Range kBeta{0, 1 - 1e-16, false, "a number from 0 to below 1"};
constexpr Range kStage{0, 3, true, "0, 1, 2 or 3"};

// Each gives nothing where the whole text is not such a value.
std::optional<double> to_number(std::string_view text);
std::optional<double> to_number(std::string_view text, const Range& range);
std::optional<bool> to_boolean(std::string_view text);
std::optional<Offload> to_offload(std::string_view text);

const char* name_of(Offload offload);

std::vector<std::string> split(std::string_view text, char separator = ' ');
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

// The user's text for a message: one short line.
std::string excerpt(std::string_view text);

// The name that `typed` most likely stands for, if any is near it.
std::optional<std::string> likely_name(std::string_view typed, const std::vector<std::string>& names);

}  // namespace strain::config
