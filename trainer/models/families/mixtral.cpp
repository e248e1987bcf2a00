// Mixtral, which is Mistral with a mixture of experts in place of each feed-forward layer.
#include "trainer/models/decoder/experts.h"

namespace strain {

Model make_mixtral(Fields& fields) {
  if (fields.real("router_jitter_noise", 0, 0, 1) != 0) fields.refuse("router_jitter_noise", "0");
  auto [model, layers, attention, mlp] = decoder::read_config(fields, {.vocabulary = 32000,
                                                                       .width = 4096,
                                                                       .hidden = 14336,
                                                                       .layers = 32,
                                                                       .heads = 32,
                                                                       .key_heads = 8,
                                                                       .positions = 131072,
                                                                       .epsilon = 1e-5,
                                                                       .rope = RopeDefaults{.base = 1e6}});
  attention.window = decoder::read_window(fields, 0);
  decoder::Experts experts = decoder::read_experts(fields, mlp, /*count=*/8, /*chosen=*/2);
  experts.storage = {.gate = "w1",
                     .up = "w3",
                     .down = "w2",
                     .saved_apart = true,
                     .were_layers = true,
                     .in_folders = Spelling{".mlp.", ".block_sparse_moe."}};
  model.layers.assign(layers, decoder::norms_before(attention, experts));
  return decoder::build_with_experts(model, experts, fields);
}

}  // namespace strain
