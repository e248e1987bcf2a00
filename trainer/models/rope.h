#pragma once

#include <vector>

#include "trainer/models/fields.h"

namespace strain {

// Rotary positions, plain or with one of transformers' scalings: linear, dynamic, yarn or llama3.
class Rope {
 public:
  // `positions` is the model's "max_position_embeddings".
  Rope(const Fields& model, int64_t head_width, int64_t positions);

  // The angle that each pair of a head turns by for one position, in a batch whose longest sequence is
  // `reach`.
  std::vector<float> frequencies(int64_t reach) const;

  // Of the cosines and sines.
  double amplitude() const { return amplitude_; }

  // How far the scaling reaches.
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
