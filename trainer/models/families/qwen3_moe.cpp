// Qwen3 with a mixture of experts in some or all of its layers.
#include "trainer/models/decoder/experts.h"

namespace strain {

Model make_qwen3_moe(Fields& fields) {
  auto [model, layers, attention, mlp] = decoder::read_config(fields, {.vocabulary = 151936,
                                                                       .width = 2048,
                                                                       .hidden = 6144,
                                                                       .layers = 24,
                                                                       .heads = 32,
                                                                       .key_heads = 4,
                                                                       .positions = 32768});
  attention.qkv_bias = attention.output_bias = fields.flag("attention_bias", false);
  attention.qk_norm = decoder::Attention::QkNorm::kEachHead;
  // Unlike in Qwen3, the window applies to all layers.
  attention.window = fields.flag("use_sliding_window", false) ? decoder::read_window(fields, 4096) : 0;

  decoder::Experts experts = decoder::read_experts(fields, mlp, /*count=*/128, /*chosen=*/8);
  experts.hidden = fields.integer("moe_intermediate_size", 768, 1, kMostWidth);
  experts.normalizes = fields.flag("norm_topk_prob", false);
  experts.storage = {
      .gate = "gate_proj", .up = "up_proj", .down = "down_proj", .saved_apart = true, .were_layers = true};

  const int64_t period = fields.integer("decoder_sparse_step", 1, 1, kMostLayers);
  const std::vector<double> dense = fields.reals("mlp_only_layers", 0, kMostLayers);
  bool has_experts = false;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const bool is_sparse = (layer + 1) % period == 0 && std::ranges::count(dense, to_real(layer)) == 0;
    model.layers.push_back(decoder::norms_before(attention, is_sparse ? decoder::Part(experts) : mlp));
    has_experts = has_experts || is_sparse;
  }
  return has_experts ? decoder::build_with_experts(model, experts, fields) : build(model);
}

}  // namespace strain
