#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace strain {

// Reports a failure to the user. The text names the input, the place in it, the cause and the remedy, as in:
//
//   train.jsonl, line 7: no column "text"; the record has "article" and "id". Set --text_column.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace strain
