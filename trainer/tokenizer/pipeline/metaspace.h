#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/pipeline/stages.h"

namespace strain::text {

// SentencePiece's convention: a space is written as a visible mark at the start of the next word.
class Metaspace {
 public:
  explicit Metaspace(const JsonView& spec);

  void operator()(Piece piece, const PieceSink& sink) const;  // as a pre-tokenizer
  void operator()(std::vector<std::string>& tokens) const;    // as a step of a decoder

 private:
  size_t space_bytes(std::string_view text) const;

  std::string mark_;
  bool splits_;
  bool marks_first_;
  bool marks_others_;
};

}  // namespace strain::text
