// Parses the values that users type, on the command line or in a DeepSpeed configuration.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/config/settings.h"

namespace strain::config {

// The numbers that a setting accepts. The description completes the sentence "Make it ...".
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
constexpr Range kFraction{0, 1, false, "a number from 0 to 1"};
constexpr Range kBeta{0, 1 - 1e-16, false, "a number from 0 to below 1"};
constexpr Range kStage{0, 3, true, "0, 1, 2 or 3"};

// Each of these returns nothing unless the whole text is a valid value.
std::optional<double> to_number(std::string_view text);
std::optional<double> to_number(std::string_view text, const Range& range);
std::optional<bool> to_boolean(std::string_view text);
std::optional<Offload> to_offload(std::string_view text);

const char* name_of(Offload offload);

std::vector<std::string> split(std::string_view text, char separator = ' ');
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

// Returns "a, b or c" for the conjunction "or".
std::string join_as_prose(std::vector<std::string> parts, std::string_view conjunction);

// Returns a text such as "3" or "3 in groups of 8 ranks".
std::string stage_text(const ZeroSettings& zero);

}  // namespace strain::config
