#pragma once

#include <nlohmann/json.hpp>
#include <sstream>
#include <vector>

namespace strain::test {

inline std::vector<nlohmann::json> parse_json_lines(const std::string& text) {
  std::istringstream lines(text);
  std::vector<nlohmann::json> values;
  for (std::string line; std::getline(lines, line);) values.push_back(nlohmann::json::parse(line));
  return values;
}

}  // namespace strain::test
