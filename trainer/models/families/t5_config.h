#pragma once

#include <cstdint>

#include "trainer/kernels/activation.h"
#include "trainer/models/fields.h"

namespace strain {

// The configuration of T5 v1.0, v1.1 and Flan-T5. The names and defaults are those of transformers.
struct T5Config {
  int64_t vocab_size = 32128;
  int64_t d_model = 512;
  int64_t d_kv = 64;
  int64_t d_ff = 2048;
  int64_t num_layers = 6;
  int64_t num_decoder_layers = 6;
  int64_t num_heads = 8;
  int64_t relative_attention_num_buckets = 32;
  int64_t relative_attention_max_distance = 128;
  float dropout_rate = 0.1F;
  float layer_norm_epsilon = 1e-6F;
  float initializer_factor = 1;
  Activation activation;
  bool scale_decoder_outputs = true;
  bool own_head = false;  // lm_head is a weight of its own, not the embedding
  int32_t decoder_start_token_id = 0;
};

// transformers 5 writes "tie_word_embeddings": true for every T5, so the caller also says whether the stored
// head differs from the embedding. This function updates `fields` to what an exported model must say.
T5Config read_t5_config(Fields& fields, bool head_differs);

}  // namespace strain
