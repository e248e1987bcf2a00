// gpt-oss. Its attention has sinks, and its experts have biases and an activation of their own.
#include "trainer/models/decoder/experts.h"

namespace strain {

Model make_gpt_oss(Fields& fields) {
  constexpr RopeDefaults kRope{.base = 150000,
                               .parameters = R"({"rope_type": "yarn", "factor": 32, "truncate": false,
                                                 "original_max_position_embeddings": 4096})"};
  // transformers never reads this key, so another value would be a mistake that changes nothing.
  fields.require("hidden_act", "\"silu\"");
  auto [model, layers, attention, mlp] = decoder::read_config(fields, {.vocabulary = 201088,
                                                                       .width = 2880,
                                                                       .hidden = 2880,
                                                                       .layers = 36,
                                                                       .heads = 64,
                                                                       .key_heads = 8,
                                                                       .head_width = 64,
                                                                       .positions = 131072,
                                                                       .epsilon = 1e-5,
                                                                       .rope = kRope});
  attention.sinks = true;
  attention.qkv_bias = attention.output_bias = fields.flag("attention_bias", true);

  decoder::Experts experts = decoder::read_experts(fields, mlp, /*count=*/128, /*chosen=*/4);
  experts.activation = {.limit = static_cast<float>(fields.real("swiglu_limit", 7, 1e-6, 1e9)),
                        .alpha = static_cast<float>(fields.real("swiglu_alpha", 1.702, 1e-6, 1e6))};
  experts.storage = {.transposed = true, .biased = true};
  experts.router = "router";

  const int64_t size = decoder::read_window(fields, 128);
  for (const int64_t window : decoder::read_windows(fields, layers, size, decoder::last_of_every(2))) {
    attention.window = window;
    model.layers.push_back(decoder::norms_before(attention, experts));
  }
  return decoder::build_with_experts(model, experts, fields);
}

}  // namespace strain
