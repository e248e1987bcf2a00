#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "trainer/io/unicode.h"
#include "trainer/tokenizer/json_view.h"

namespace strain::text {

// A pattern that is run by PCRE2 but has the meaning that it has in Oniguruma, the regular expression library
// of `tokenizers`. It is thread-safe.
class Regex {
 public:
  // `pattern` is {"String": ...} for a literal text, or {"Regex": ...} for a regular expression.
  explicit Regex(const JsonView& pattern);

  // Calls visit(part, is_match) for the matches and for the text between them, in order. Only a match can be
  // empty.
  template <class Visit>
  void scan(std::string_view text, Visit&& visit) const {
    size_t done = 0;
    bool has_matched = false;
    Match match;
    for (size_t from = 0; !text.empty() && find(text, from, match);) {
      if (has_matched && match.end == done) {
        if (done == text.size()) break;
        from = done + first_character(text.substr(done)).bytes;
        continue;
      }
      if (match.start > done) visit(text.substr(done, match.start - done), false);
      visit(text.substr(match.start, match.end - match.start), true);
      from = done = match.end;
      has_matched = true;
    }
    if (done < text.size()) visit(text.substr(done), false);
  }

  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  struct Match {
    size_t start = 0;
    size_t end = 0;
  };

  bool find(std::string_view text, size_t from, Match& match) const;

  std::string pattern_;
  std::shared_ptr<void> code_;  // the compiled pcre2_code, or null for a literal text
  bool is_jitted_ = false;
};

}  // namespace strain::text
