// Includes Catch2, in version 2 (Debian 12) or 3, and adds a few helpers.
#pragma once

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <cstdio>
#include <cstdlib>
#include <string>

namespace strain::test {

#if __has_include(<catch2/catch_all.hpp>)
using Catch::Approx;
inline auto has(const std::string& text) { return Catch::Matchers::ContainsSubstring(text); }
#else
using Catch::Detail::Approx;
inline auto has(const std::string& text) { return Catch::Matchers::Contains(text); }
#endif

inline int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// Ends the process with the status that CTest counts as skipped. Each test case has a process to itself.
[[noreturn]] inline void skip(const std::string& reason) {
  std::printf("skipped: %s\n", reason.c_str());
  std::exit(77);
}

}  // namespace strain::test
