#pragma once

#include <array>

#include "trainer/chat/chat.h"
#include "trainer/data/columns/pairs.h"
#include "trainer/data/encoder.h"

namespace strain {

// What DPO and reward modelling share. A pair becomes one example of two sequences, the chosen one first, so
// it is never divided between ranks or micro-batches. The tokens are those that TRL's trainers make.
class PairEncoder : public Encoder {
 public:
  PairEncoder(const Recipe& recipe, const Tokenizer& tokenizer);

  ReadingHints hints() const override { return {pair_columns()}; }
  std::string settings() const override;

 protected:
  using Ids = std::vector<int32_t>;

  // Returns the tokens of the prompt with each answer. It adds the unread columns and any notes to `result`.
  std::array<Ids, 2> whole_ids(const PreferencePair& pair, Encoded& result) const;

  // Returns the tokens from which a model would generate an answer.
  Ids prompt_ids(const PreferencePair& pair) const;

  // Returns an example that holds the two sequences, and has no labels yet.
  static Example joined(const std::array<Ids, 2>& sequences);

  const Recipe recipe_;
  const int64_t limit_;

 private:
  bool is_plain_text(const PreferencePair& pair) const;

  const Tokenizer& tokenizer_;
  ChatFormat chat_;
};

}  // namespace strain
