#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/data/recipe.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {

// What a task predicts in an example. The labels of mlm and clm are not stored, but made at each use.
class Objective {
 public:
  // Throws if the task needs a token that the tokenizer lacks.
  Objective(const Recipe& recipe, const Tokenizer& tokenizer);

  // How many positions of a stored example can have a label.
  int64_t candidates(const Example& stored) const;

  // How many of them have one. `key` is that of the example and the draw.
  int64_t label_count(int64_t candidates, uint64_t key) const;

  void add_labels(Example& stored, uint64_t key) const;

 private:
  bool is_maskable(int32_t id) const;
  void mask(Example& stored, uint64_t key) const;

  Task task_;
  double mask_rate_;
  int32_t mask_id_ = 0;
  int64_t vocabulary_size_;
  std::vector<int32_t> frame_;  // what the tokenizer puts around a text
};

}  // namespace strain
