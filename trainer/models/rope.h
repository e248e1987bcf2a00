// Rotary position embeddings (RoPE).
#pragma once

#include <vector>

#include "trainer/models/fields.h"

namespace strain {

// The frequencies of RoPE, either plain or with one of transformers' scalings: linear, dynamic, yarn, llama3,
// longrope or proportional.
class Rope {
 public:
  // What the model's configuration says outside the object that names the scaling.
  struct Surroundings {
    int64_t head_width;
    int64_t positions;                          // "max_position_embeddings"
    double base;                                // applies unless the object has a "rope_theta"
    std::optional<double> rotated_share;        // see RopeDefaults
    std::optional<int64_t> original_positions;  // overrides the object's "original_max_position_embeddings"
    bool yarn_is_longrope = false;
  };

  Rope(const Fields& parameters, const Surroundings& model);

  // Returns the angle by which each pair of a head's elements rotates from one position to the next. Dynamic
  // scaling and LongRoPE depend on `max_length`, the batch's longest sequence.
  std::vector<float> frequencies(int64_t max_length) const;

  // Returns the factor by which the cosines and sines are multiplied.
  double amplitude() const { return amplitude_; }

  // Returns the longest sequence that the scaled model supports.
  int64_t positions() const { return positions_; }

  // LongRoPE has one set of frequencies for sequences up to this length, and another for longer ones.
  std::optional<int64_t> longest_short_sequence() const { return longest_short_sequence_; }

 private:
  std::vector<float> plain_frequencies(double base) const;
  void scale_as_llama3(const Fields& scaling, double original);
  void scale_as_yarn(const Fields& scaling, double original);
  void scale_as_longrope(const Fields& scaling, double original);

  int64_t rotated_width_, trained_positions_, positions_;
  double base_ = 0, factor_ = 1, amplitude_ = 1;
  bool dynamic_ = false;
  std::vector<float> frequencies_, long_frequencies_;
  std::optional<int64_t> longest_short_sequence_;
};

// What a family with one RoPE for all layers assumes if its configuration is silent.
struct RopeDefaults {
  double base = 10000;
  const char* parameters = "{}";  // the JSON object that names the scaling
  // The default "partial_rotary_factor": the share of each head that rotates. If it is unset, the family
  // rotates whole heads.
  std::optional<double> rotated_share;
  std::optional<int64_t> original_positions;
  bool yarn_is_longrope = false;  // early Phi-3 folders call LongRoPE "yarn" or "su"
};

// Returns the object that names the scaling.
Fields rope_parameters(const Fields& model, const RopeDefaults& defaults);

Rope read_rope(const Fields& model, int64_t head_width, int64_t positions, const RopeDefaults& defaults);

// The RoPE of one type of layer, in a family whose "rope_parameters" has an object for each type.
struct LayerRope {
  const char* type;  // such as "full_attention"
  double base;
  // transformers 4 kept the base and the scaling under these keys, if it had them at all.
  const char *base_key = nullptr, *scaling_key = nullptr;
  const char* parameters = "{}";  // the JSON object that applies if there is none for the type
};

Rope read_rope(const Fields& model, int64_t head_width, int64_t positions, const LayerRope& layer);

}  // namespace strain
