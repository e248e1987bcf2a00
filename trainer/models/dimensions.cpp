#include "trainer/models/dimensions.h"

#include <algorithm>
#include <cmath>

#include "trainer/ops/dtype.h"
#include "trainer/ops/loss.h"
#include "trainer/ops/product.h"

namespace strain {
namespace {

constexpr double kFp32Bytes = 4;

// What an allocator holds for each byte in use, as measured on both devices.
constexpr double kAllocatorGaps = 1.06;

// Bytes that stay until the backward pass has been through, and the most that come and go on top of them.
struct Cost {
  double kept = 0;
  double passing = 0;

  Cost operator+(const Cost& next) const { return {kept + next.kept, std::max(passing, next.passing)}; }
  double peak() const { return kept + passing; }
};

// The parts of a pass. A length is that of one record.
class Costs {
 public:
  Costs(const Dimensions& model, const Workload& work)
      : model_(model),
        work_(work),
        records_(static_cast<double>(work.batch.records)),
        width_(static_cast<double>(model.width)),
        inner_(static_cast<double>(model.heads * model.head_width)),
        key_inner_(static_cast<double>(model.key_heads * model.head_width)),
        element_(static_cast<double>(element_bytes(work.precision))) {}

  // What one block hands to the next.
  double output(double length) const { return tensor(length, width_); }

  // These three leave out what they hand on.
  Cost layer(double source) const {
    return self_attention(source) + Cost{output(source)} + feed_forward(source);
  }

  Cost decoder_layer(double source, double target) const {
    return self_attention(target) + Cost{2 * output(target)} + attention(target, source) +
           Cost{0, product(records_ * source, width_, 2 * inner_)} + feed_forward(target);
  }

  Cost head(double length) const {
    const double target = length * model_.labelled_share;
    const auto vocabulary = static_cast<double>(model_.vocabulary);
    const double rows = std::min(records_ * target,
                                 static_cast<double>(ops::head_chunk_rows(model_.vocabulary, model_.width)));
    return {2 * output(target), rows * vocabulary * element_ + product(rows, width_, vocabulary)};
  }

  // ATen takes the position bias whole: one matrix for a stack, and one for each record where it also hides
  // padding. Its gradient comes for each record, and their sum adds up over the layers in fp32.
  Cost bias(double length, bool causal) const {
    if (!work_.on_gpu || !model_.learned_bias) return {};
    const double one = static_cast<double>(model_.heads) * length * length;
    const double kept = work_.batch.padded && !causal ? 1 + records_ : 1;
    // Where the gradient is the largest tensor, lasting ones split its block, and the next needs another.
    const double largest = (model_.activation.gated ? 2 : 1) * length * static_cast<double>(model_.hidden);
    const double gradients = (one > largest ? 2 : 1) * records_ + 1;
    return {kept * one * element_, work_.training ? one * (gradients * element_ + kFp32Bytes) : 0};
  }

 private:
  // With a row for each token. ATen's GPU allocator rounds a large one up.
  double tensor(double length, double columns) const {
    constexpr double kLargeBytes = 10 << 20, kRoundBytes = 2 << 20;
    const double bytes = records_ * length * columns * element_;
    return work_.on_gpu && bytes > kLargeBytes ? std::ceil(bytes / kRoundBytes) * kRoundBytes : bytes;
  }

  double product(double rows, double in, double out) const {
    return work_.on_gpu ? 0 : ops::product_scratch_bytes(rows, in, out, scalar_type_of(work_.precision));
  }

  // The norm's result. In fp16, also the residual sum before it is clamped.
  double sublayer(double length) const {
    return (model_.clamps_fp16 && work_.precision == DType::kFp16 ? 2 : 1) * output(length);
  }

  Cost attention(double queries, double keys) const {
    const double query_bytes = tensor(queries, inner_);
    // Off the flash kernel, a GPU repeats shared keys for each head and keeps the result with and without
    // padding.
    const bool on_grid = work_.on_gpu && (model_.learned_bias || work_.precision == DType::kFp32);
    const double key_bytes = tensor(keys, on_grid ? inner_ : key_inner_);
    const double copies = on_grid && work_.batch.padded ? 2 : 1;
    const double normed = model_.copies_heads ? query_bytes + key_bytes : 0;
    // ALiBi makes the heads eight columns wider, and the result is kept in both widths.
    const double widened =
        work_.on_gpu && model_.alibi ? query_bytes * (1 + 32 / static_cast<double>(model_.head_width)) : 0;
    return {sublayer(queries) + (1 + copies) * query_bytes + 2 * key_bytes + normed + widened,
            copies * 2 * (query_bytes + key_bytes)};
  }

  Cost self_attention(double length) const {
    return attention(length, length) + Cost{0, product(records_ * length, width_, inner_ + 2 * key_inner_)};
  }

  // Only the activation's input is kept. The backward pass adds its gradient, and the output's.
  Cost feed_forward(double length) const {
    const auto hidden = static_cast<double>(model_.hidden);
    const double bytes = tensor(length, hidden);
    const double inputs = model_.activation.gated ? 2 : 1;
    return {sublayer(length) + inputs * bytes,
            (work_.training ? inputs + 1 : 1) * bytes + product(records_ * length, width_, inputs * hidden)};
  }

  const Dimensions& model_;
  const Workload& work_;
  double records_, width_, inner_, key_inner_;
  double element_;  // bytes for each element
};

}  // namespace

double activation_bytes(const Dimensions& model, const Workload& work) {
  if (work.batch.records == 0) return 0;
  const Costs costs(model, work);
  const auto source = static_cast<double>(work.batch.source_length);
  const auto target = static_cast<double>(work.batch.target_length);

  // A stack's outputs are those of its embedding, its layers and its final norm.
  const bool keeps_all = work.training && !work.recompute;
  const auto stack = [&](int64_t layers, double length, const Cost& layer) {
    const auto count = static_cast<double>(layers);
    return Cost{(count + 2) * costs.output(length) + (keeps_all ? count * layer.kept : 0),
                keeps_all ? layer.passing : layer.peak()};
  };
  const Cost encoding = stack(model.layers, source, costs.layer(source));
  const Cost decoding =
      model.decoder_layers == 0
          ? costs.head(source)
          : stack(model.decoder_layers, target, costs.decoder_layer(source, target)) + costs.head(target);
  const double peak = std::max(encoding.peak(), encoding.kept + decoding.peak());
  // These are too large for any block that the GPU's allocator has cached, and so come on top of all else.
  const double biases = costs.bias(source, model.causal).peak() + costs.bias(target, /*causal=*/true).peak();
  return (peak + biases) * kAllocatorGaps;
}

// A multiply-add is two operations, and the backward pass has two products for each of the forward pass.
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
