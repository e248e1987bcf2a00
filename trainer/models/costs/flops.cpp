// The FLOP counts of dimensions.h.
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
  const double source = to_real(source_length), target = to_real(target_length);
  const double per_weight = flops_per_weight(model.adapters.trained_share);
  const auto stack = [&](const std::vector<LayerCost>& layers, double length) {
    double flops = 0;
    for (const LayerCost& layer : layers) {
      for (const PartCost& part : layer) {
        flops +=
            per_weight * (length * to_real(part.matrix_numel) + source * to_real(part.source_matrix_numel));
        if (part.other_products) flops += kFlopsPerProduct * part.other_products(length, source);
      }
    }
    return flops;
  };
  return stack(model.layers, source) + stack(model.decoder_layers, target) +
         kFlopsPerProduct *
             (source * to_real(model.adapters.source_numel) + target * to_real(model.adapters.target_numel));
}

double label_flops(const Dimensions& model) {
  return flops_per_weight(model.adapters.trains_head ? 1 : 0) *
             static_cast<double>(model.vocabulary * model.width) +
         kFlopsPerProduct * static_cast<double>(model.adapters.label_numel);
}

}  // namespace strain
