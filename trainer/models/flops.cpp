#include "trainer/models/dimensions.h"

namespace strain {

namespace {

// A multiply-add is two operations. The backward pass has two GEMMs for each GEMM of the forward pass, or one
// if the weight is frozen.
constexpr double kFlopsPerProduct = 6, kFlopsPerFrozenProduct = 4;

double flops_per_weight(double trained_share) {
  return kFlopsPerFrozenProduct + trained_share * (kFlopsPerProduct - kFlopsPerFrozenProduct);
}

}  // namespace

double sequence_flops(const Dimensions& model, int64_t source_length, int64_t target_length) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const double width = real(model.width), inner = real(model.heads * model.head_width);
  const double per_weight = flops_per_weight(model.adapters.trained_share);
  const auto attention = [&](double queries, double keys, bool causal) {
    return per_weight * 2 * width * (queries * inner + keys * real(model.key_heads * model.head_width)) +
           kFlopsPerProduct * (causal ? 1 : 2) * queries * keys * inner;
  };
  const double feed_forward = per_weight * (model.activation.gated ? 3 : 2) * width * real(model.hidden);
  const double source = real(source_length), target = real(target_length);
  return real(model.layers) * (attention(source, source, model.causal) + source * feed_forward) +
         real(model.decoder_layers) *
             (attention(target, target, true) + attention(target, source, false) + target * feed_forward) +
         kFlopsPerProduct *
             (source * real(model.adapters.source_numel) + target * real(model.adapters.target_numel));
}

double label_flops(const Dimensions& model) {
  return flops_per_weight(model.adapters.trains_head ? 1 : 0) *
             static_cast<double>(model.vocabulary * model.width) +
         kFlopsPerProduct * static_cast<double>(model.adapters.label_numel);
}

}  // namespace strain
