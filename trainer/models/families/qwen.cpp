// Qwen2, which adds biases to Llama, and Qwen3, which normalizes the queries and keys instead.
#include "trainer/models/decoder/config.h"

namespace strain {
namespace {

decoder::Config read_qwen(Fields& fields, std::optional<int64_t> head_width) {
  return decoder::read_config(fields, {.vocabulary = 151936,
                                       .width = 4096,
                                       .hidden = 22016,
                                       .layers = 32,
                                       .heads = 32,
                                       .key_heads = 32,
                                       .head_width = head_width,
                                       .positions = 32768});
}

// The first "max_window_layers" layers have full attention.
Model with_windows(const Fields& fields, decoder::Config c) {
  const int64_t size = fields.flag("use_sliding_window", false) ? decoder::read_window(fields, 4096) : 0;
  const int64_t first_sliding = fields.integer("max_window_layers", 28, 0, INT32_MAX);
  const auto is_full = [&](int64_t layer) { return layer < first_sliding; };
  for (const int64_t window : decoder::read_windows(fields, c.layers, size, is_full)) {
    c.attention.window = window;
    c.decoder.layers.push_back(decoder::norms_before(c.attention, c.feed_forward));
  }
  return build(c.decoder);
}

}  // namespace

Model make_qwen2(Fields& fields) {
  decoder::Config c = read_qwen(fields, std::nullopt);
  c.attention.qkv_bias = true;
  return with_windows(fields, c);
}

Model make_qwen3(Fields& fields) {
  decoder::Config c = read_qwen(fields, 128);
  c.attention.qkv_bias = c.attention.output_bias = fields.flag("attention_bias", false);
  c.attention.qk_norm = decoder::Attention::QkNorm::kEachHead;
  return with_windows(fields, c);
}

}  // namespace strain
