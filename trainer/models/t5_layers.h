// T5's layers, for training and for generation.
#pragma once

#include "trainer/kernels/random.h"
#include "trainer/models/batch.h"
#include "trainer/models/model.h"
#include "trainer/models/t5_config.h"

namespace strain::t5 {

// The layers over one side's tokens, within one block. Each dropout that they apply is a site of its own.
class Layers {
 public:
  Layers(const T5Config& config, const Tokens& tokens, size_t block)
      : config_(config), tokens_(tokens), next_site_(block << 8) {}

  at::Tensor embed(const Weight& table);

  // The attention bias for every distance within `length` tokens.
  at::Tensor relative_bias(const Weight& table, int64_t length, bool bidirectional) const;

  at::Tensor encoder_layer(const at::Tensor& x, const at::Tensor& bias, Weights weights);

  // The encoder's output as a decoder layer's cross-attention takes it.
  static at::Tensor memory_for(const at::Tensor& encoded, Weights decoder_layer);

  // With `past`, x is the next token of one sequence, and its keys and values are appended there.
  at::Tensor decoder_layer(const at::Tensor& x, const at::Tensor& bias, const at::Tensor& memory,
                           const Sequences& source, Weights weights, at::Tensor* past = nullptr);

  at::Tensor final_norm(const at::Tensor& x, const Weight& weight);

  at::Tensor head_input(const at::Tensor& decoded) const;

 private:
  Dropout dropout();
  at::Tensor norm(const at::Tensor& x, const Weight& weight) const;
  at::Tensor add_output(const at::Tensor& x, const at::Tensor& hidden, const Weight& out);
  at::Tensor self_attention(const at::Tensor& x, const at::Tensor& bias, bool causal, Weights weights,
                            at::Tensor* past);
  at::Tensor feed_forward(const at::Tensor& x, Weights weights);

  const T5Config& config_;
  const Tokens& tokens_;
  uint64_t next_site_;
};

}  // namespace strain::t5
