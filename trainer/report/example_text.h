// Formats examples and their lengths for `strain preview`.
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
  std::vector<int32_t> labels;   // one per id; negative if the token is not learned
  std::vector<int64_t> lengths;  // the length of each sequence, if `ids` packs several
  bool labels_follow = false;    // true if `labels` is a decoder's target, with a length of its own
};

// The text to put before and after the tokens that are learned.
struct Marks {
  std::string_view open, close;
};

inline constexpr Marks kPlainMarks{"⟦", "⟧"};
inline constexpr Marks kColouredMarks{"\033[32m⟦", "⟧\033[0m"};

// Decodes an example, special tokens included, and marks the tokens that are learned. For a masked token it
// shows both the input and the label: "⟦[MASK]→ cat⟧".
// Control characters other than line breaks and tabs are escaped, so that data cannot control the terminal.
std::string marked_text(const LabelledExample& example, const Tokenizer& tokenizer, const Marks& marks);

class LengthCounts {
 public:
  void add(int64_t length);
  int64_t total() const { return total_; }

  // Returns text such as "shortest 12, median 80, 90% up to 310, 99% up to 702, longest 1024". At least one
  // length must have been added.
  std::string spread() const;

 private:
  int64_t percentile(int64_t percent) const;

  std::map<int64_t, int64_t> counts_;
  int64_t count_ = 0, total_ = 0;
};

}  // namespace strain
