#include "trainer/models/t5.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "trainer/models/t5_layers.h"
#include "trainer/models/t5_memory.h"
#include "trainer/models/t5_units.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/loss.h"

namespace strain {
namespace t5 {
namespace {

using Inputs = std::span<const at::Tensor>;

constexpr size_t kRoot = 0;
static_assert(kEmbedding == 0, "the head is the first parameter of its unit, whichever unit that is");

size_t encoder_unit(int64_t layer) { return 1 + layer; }
size_t decoder_unit(const T5Config& config, int64_t layer) { return 1 + config.num_layers + layer; }
size_t head_unit(const T5Config& config) {
  return config.own_head ? decoder_unit(config, config.num_decoder_layers) : kRoot;
}

std::vector<Block> blocks(const std::shared_ptr<const T5Config>& config) {
  std::vector<Block> list;
  const Tokens Batch::*side = &Batch::source;
  // Appends a block that works on `side`, and returns its index.
  const auto add = [&](size_t unit, std::vector<size_t> inputs, auto body) {
    const size_t index = list.size();
    list.push_back({unit, std::move(inputs), [=](const Batch& batch, Weights weights, Inputs in) {
                      return body(Layers(*config, batch.*side, index), batch, weights, in);
                    }});
    return index;
  };
  const auto embed = [](Layers t5, const Batch&, Weights w, Inputs) { return t5.embed(w[kEmbedding]); };

  size_t bias = add(kRoot, {}, [](Layers t5, const Batch& batch, Weights w, Inputs) {
    return t5.relative_bias(w[kEncoderBias], batch.source.sequences.longest, /*bidirectional=*/true);
  });
  size_t x = add(kRoot, {}, embed);
  for (int64_t layer = 0; layer < config->num_layers; ++layer) {
    x = add(encoder_unit(layer), {x, bias},
            [](Layers t5, const Batch&, Weights w, Inputs in) { return t5.encoder_layer(in[0], in[1], w); });
  }
  const size_t encoded = add(kRoot, {x}, [](Layers t5, const Batch&, Weights w, Inputs in) {
    return t5.final_norm(in[0], w[kEncoderNorm]);
  });

  side = &Batch::target;
  bias = add(kRoot, {}, [](Layers t5, const Batch& batch, Weights w, Inputs) {
    return t5.relative_bias(w[kDecoderBias], batch.target.sequences.longest, /*bidirectional=*/false);
  });
  x = add(kRoot, {}, embed);
  for (int64_t layer = 0; layer < config->num_decoder_layers; ++layer) {
    x = add(decoder_unit(*config, layer), {x, bias, encoded},
            [](Layers t5, const Batch& batch, Weights w, Inputs in) {
              return t5.decoder_layer(in[0], in[1], Layers::memory_for(in[2], w), batch.source.sequences, w);
            });
  }
  x = add(kRoot, {x}, [](Layers t5, const Batch&, Weights w, Inputs in) {
    return t5.final_norm(in[0], w[kDecoderNorm]);
  });
  add(head_unit(*config), {x}, [](Layers t5, const Batch& batch, Weights w, Inputs in) {
    return ops::head_loss(t5.head_input(in[0]), w.front(), batch.labels, batch.loss_scale);
  });
  return list;
}

Tokens one_sequence(std::span<const int32_t> ids, at::Device device) {
  return {Sequences(std::array{std::ssize(ids)}, device),
          upload(std::vector<int64_t>(ids.begin(), ids.end()), device)};
}

at::Tensor encode(const T5Config& config, std::span<const std::vector<Weight>> units, const Tokens& source) {
  Layers t5(config, source, 0);
  const at::Tensor bias = t5.relative_bias(units[kRoot][kEncoderBias], source.sequences.longest, true);
  at::Tensor x = t5.embed(units[kRoot][kEmbedding]);
  for (int64_t layer = 0; layer < config.num_layers; ++layer)
    x = t5.encoder_layer(x, bias, units[encoder_unit(layer)]);
  return t5.final_norm(x, units[kRoot][kEncoderNorm]);
}

std::vector<int32_t> generate(const T5Config& config, std::span<const std::vector<Weight>> units,
                              std::span<const int32_t> prompt, int64_t max_new_tokens) {
  const at::NoGradGuard no_grad;
  const Weights root = units[kRoot];
  const at::Device device = root[kEmbedding].value.device();
  const Tokens source = one_sequence(prompt, device);
  const at::Tensor encoded = encode(config, units, source);
  std::vector<at::Tensor> memory, past(config.num_decoder_layers);
  for (int64_t layer = 0; layer < config.num_decoder_layers; ++layer) {
    memory.push_back(Layers::memory_for(encoded, units[decoder_unit(config, layer)]));
  }

  std::vector<int32_t> generated;
  for (int32_t token = config.decoder_start_token_id; std::ssize(generated) < max_new_tokens;) {
    const Tokens latest = one_sequence({&token, 1}, device);
    Layers t5(config, latest, 0);
    const at::Tensor bias = t5.relative_bias(root[kDecoderBias], std::ssize(generated) + 1, false);
    at::Tensor x = t5.embed(root[kEmbedding]);
    for (int64_t layer = 0; layer < config.num_decoder_layers; ++layer) {
      x = t5.decoder_layer(x, bias, memory[layer], source.sequences, units[decoder_unit(config, layer)],
                           &past[layer]);
    }
    x = t5.head_input(t5.final_norm(x, root[kDecoderNorm]));
    token = ops::linear(x, units[head_unit(config)].front()).argmax().item<int32_t>();
    generated.push_back(token);
    if (std::ranges::count(config.eos_token_ids, token) > 0) break;
  }
  return generated;
}

}  // namespace
}  // namespace t5

Model make_t5(const T5Config& config) {
  const auto shared = std::make_shared<const T5Config>(config);
  return {.units = t5::units(config),
          .blocks = t5::blocks(shared),
          .generate = [shared](auto... arguments) { return t5::generate(*shared, arguments...); },
          .activation_bytes = [shared](const Workload& work) { return t5::activation_bytes(*shared, work); },
          .vocabulary_size = config.vocab_size,
          .decoder_start_token = config.decoder_start_token_id,
          .unused_tensors = {"decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"}};
}

}  // namespace strain
