#include "trainer/models/dimensions.h"

namespace strain {

// A multiply-add is two operations, and the backward pass has two GEMMs for each GEMM of the forward pass.
constexpr double kFlopsPerProduct = 6;

double sequence_flops(const Dimensions& model, int64_t source_length, int64_t target_length) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const double width = real(model.width), inner = real(model.heads * model.head_width);
  const auto attention = [&](double queries, double keys, bool causal) {
    return 2 * width * (queries * inner + keys * real(model.key_heads * model.head_width)) +
           (causal ? 1 : 2) * queries * keys * inner;
  };
  const double feed_forward = (model.activation.gated ? 3 : 2) * width * real(model.hidden);
  const double source = real(source_length), target = real(target_length);
  return kFlopsPerProduct *
         (real(model.layers) * (attention(source, source, model.causal) + source * feed_forward) +
          real(model.decoder_layers) *
              (attention(target, target, true) + attention(target, source, false) + target * feed_forward));
}

double label_flops(const Dimensions& model) {
  return kFlopsPerProduct * static_cast<double>(model.vocabulary * model.width);
}

}  // namespace strain
