#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/pipeline/stages.h"

namespace strain::text {

// Implements SentencePiece's convention of writing a space as a visible mark (▁) at the start of the next
// word.
class Metaspace {
 public:
  explicit Metaspace(const JsonView& spec);

  void operator()(Piece piece, const PieceSink& sink) const;  // the pre-tokenizer step
  void operator()(std::vector<std::string>& tokens) const;    // the decoder step

 private:
  size_t space_bytes(std::string_view text) const;

  std::string mark_;
  bool splits_;
  bool marks_first_;
  bool marks_others_;
};

}  // namespace strain::text
