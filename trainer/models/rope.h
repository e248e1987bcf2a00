#pragma once

#include <vector>

#include "trainer/models/fields.h"

namespace strain {

// The frequencies of rotary position embeddings (RoPE), either plain or with one of transformers' scalings:
// linear, dynamic, yarn or llama3.
class Rope {
 public:
  // `positions` is the model's "max_position_embeddings".
  Rope(const Fields& model, int64_t head_width, int64_t positions);

  // Returns the angle by which each pair of a head's elements rotates from one position to the next. Dynamic
  // scaling depends on `max_length`, the batch's longest sequence.
  std::vector<float> frequencies(int64_t max_length) const;

  // Returns the factor by which the cosines and sines are multiplied.
  double amplitude() const { return amplitude_; }

  // Returns the longest sequence that the scaled model supports.
  int64_t positions() const { return positions_; }

 private:
  std::vector<float> plain_frequencies(double base) const;
  void scale_as_llama3(const Fields& scaling, double original);
  void scale_as_yarn(const Fields& scaling, double original);

  int64_t head_width_, trained_positions_, positions_;
  double base_ = 0, factor_ = 1, amplitude_ = 1;
  bool dynamic_ = false;
  std::vector<float> frequencies_;
};

}  // namespace strain
