// Examples and their lengths as text for people.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/report/console.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {

struct LabelledExample {
  std::vector<int32_t> ids;
  std::vector<int32_t> labels;   // one for each id, and negative where it is not learnt
  std::vector<int64_t> lengths;  // where `ids` is several sequences, packed
  bool labels_follow = false;    // they are a decoder's target instead, of any length
};

// What goes around the tokens that are learnt.
struct Marks {
  std::string_view open, close;
};

inline constexpr Marks kPlainMarks{"⟦", "⟧"};
inline constexpr Marks kColouredMarks{"\033[32m⟦", "⟧\033[0m"};

// With its special tokens. Where the input hides a token that is learnt, both are shown: "⟦[MASK]→ cat⟧".
// Control characters other than line breaks and tabs are spelled out, so that data cannot drive a terminal.
std::string marked_text(const LabelledExample& example, const Tokenizer& tokenizer, const Marks& marks);

class LengthCounts {
 public:
  void add(int64_t length);
  int64_t total() const { return total_; }

  // "shortest 12, median 80, 90% up to 310, 99% up to 702, longest 1024". There must be a length.
  std::string spread() const;

 private:
  int64_t percentile(int64_t percent) const;

  std::map<int64_t, int64_t> counts_;
  int64_t count_ = 0, total_ = 0;
};

}  // namespace strain
