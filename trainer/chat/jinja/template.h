// The public interface of the Jinja engine. The lexer and the parser turn a template into a Program, which
// the Interpreter runs. The remaining files implement Python's values and Jinja's built-in functions.
#pragma once

#include <cstddef>
#include <ctime>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/io/exact_json.h"

namespace strain::jinja {

struct Program;

struct Rendering {
  std::string text;
  // The byte offsets at which each {% generation %} block starts and ends, as pairs in ascending order.
  std::vector<size_t> marks;
};

// A Jinja template that renders the same text as it does in transformers' sandbox. It can access nothing but
// its variables, and its time, memory and recursion depth are limited. Every failure throws an Error of the
// form "line 12: the cause", to which the caller adds the template's name. It is thread-safe and cheap to
// copy.
class Template {
 public:
  explicit Template(std::string_view source);

  // `variables` is a JSON object whose strings are valid UTF-8. `now` is the time that strftime_now formats.
  Rendering render(const ExactJson& variables, const std::tm& now) const;

  bool has_generation_marks() const;

  // Returns whether the source uses a variable or a function of this name, such as "tools" or "strftime_now".
  bool mentions(std::string_view name) const;

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace strain::jinja
