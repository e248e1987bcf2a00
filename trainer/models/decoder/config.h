// Reads the settings that decoders' configurations have in common. A family includes only this file.
#pragma once

#include "trainer/models/decoder/attention.h"
#include "trainer/models/decoder/decoder.h"
#include "trainer/models/decoder/feed_forward.h"
#include "trainer/models/specs.h"

namespace strain::decoder {

inline constexpr const char *kFullAttention = "full_attention", *kSlidingAttention = "sliding_attention";

// What a family's configuration class in transformers assumes for a key that config.json lacks.
struct Defaults {
  int64_t vocabulary, width, hidden, layers, heads;
  std::optional<int64_t> key_heads;   // unless set, as many as there are heads
  std::optional<int64_t> head_width;  // unless set, the hidden size divided by the heads
  int64_t positions;
  double epsilon = 1e-6;
  float norm_offset = 0;  // see Norm; no key changes it
  bool tied = false;
  std::optional<int64_t> padding;
  const char *activation_key = "hidden_act", *activation = "silu";
  // If this is unset, the family adds its own to Decoder::ropes.
  std::optional<RopeDefaults> rope = RopeDefaults();
};

// A decoder with no layers yet, and the parts of a plain layer for the family to adjust.
struct Config {
  Decoder decoder;
  int64_t layers;
  Attention attention;
  FeedForward feed_forward;
};

Config read_config(Fields& fields, const Defaults& defaults);

// Returns "pad_token_id", or else the family's default. If that is no token of a small vocabulary, it sets
// the key to null, since transformers could not load the export otherwise.
std::optional<int64_t> padding_or_default(Fields& fields, int64_t vocabulary,
                                          std::optional<int64_t> fallback);

// Returns "sliding_window", or 0 for none. A fallback of 0 stands for null.
int64_t read_window(const Fields& fields, int64_t fallback);

// Returns a soft cap, or 0 for none. A fallback of 0 stands for null.
float read_soft_cap(const Fields& fields, const std::string& key, double fallback);

// Returns for each layer whether "layer_types" gives it full attention. The only other type may be `other`.
// Without that key, `is_full` decides by the layer's index.
std::vector<bool> read_full_layers(const Fields& fields, int64_t layers, const std::string& other,
                                   const std::function<bool(int64_t)>& is_full);

// Returns each layer's window: `window` if "layer_types" says that it slides, and otherwise 0.
std::vector<int64_t> read_windows(const Fields& fields, int64_t layers, int64_t window,
                                  const std::function<bool(int64_t)>& is_full);

// Returns the test for a pattern in which the last of every `period` layers has full attention.
inline auto last_of_every(int64_t period) {
  return [period](int64_t layer) { return (layer + 1) % period == 0; };
}

}  // namespace strain::decoder
