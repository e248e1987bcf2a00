#include "trainer/models/t5_memory.h"

#include <algorithm>
#include <cmath>

#include "trainer/kernels/cpu/processor.h"
#include "trainer/ops/loss.h"

namespace strain::t5 {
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
  Costs(const T5Config& config, const Workload& work)
      : config_(config),
        work_(work),
        records_(static_cast<double>(work.batch.records)),
        width_(static_cast<double>(config.d_model)),
        inner_(static_cast<double>(config.num_heads * config.d_kv)),
        element_(static_cast<double>(element_bytes(work.precision))),
        mask_(work.on_gpu && work.training && config.dropout_rate > 0 ? 1 : 0) {}

  // What one block hands to the next.
  double output(double length) const { return records_ * length * width_ * element_; }

  // These three leave out what they hand on.
  Cost encoder_layer(double source) const {
    return self_attention(source, /*causal=*/false) + Cost{output(source)} + feed_forward(source);
  }

  Cost decoder_layer(double source, double target) const {
    return self_attention(target, /*causal=*/true) + Cost{2 * output(target)} + attention(target, source) +
           Cost{0, product(records_ * source, width_, 2 * inner_)} + feed_forward(target);
  }

  Cost head(double target) const {
    const auto vocabulary = static_cast<double>(config_.vocab_size);
    const double rows = std::min(records_ * target, std::max(1.0, std::floor(ops::kMostLogits / vocabulary)));
    const double logits = rows * vocabulary;
    // ATen's softmax gives fp32, and from bf16 it makes an fp32 copy first.
    const double copies = work_.precision == DType::kBf16 ? 2 : 1;
    const double probabilities = work_.on_gpu ? copies * logits * kFp32Bytes : 0;
    // A 16-bit term of the weight's gradient exists whole before it joins the fp32 sum.
    const double term = work_.training && element_ < kFp32Bytes ? vocabulary * width_ * element_ : 0;
    return {2 * output(target),
            logits * element_ + std::max({probabilities, term, product(rows, width_, vocabulary)})};
  }

  // It is too large for any block that the GPU's allocator has cached, and so comes on top of all else.
  double bias_gradient(double length) const { return work_.training ? records_ * bias_matrix(length) : 0; }

 private:
  // The fp32 copies of both operands and the result, where the processor lacks products in this precision.
  double product(double rows, double in, double out) const {
    const bool widened =
        work_.precision == DType::kFp16 || (work_.precision == DType::kBf16 && !cpu::has_bf16_products());
    return widened && !work_.on_gpu ? (rows * in + in * out + rows * out) * kFp32Bytes : 0;
  }

  // The norm's result, and the mask of the dropout before the residual sum. In fp16, also that sum before it
  // is clamped.
  double sublayer(double length) const {
    return (work_.precision == DType::kFp16 ? 2 : 1) * output(length) + records_ * length * width_ * mask_;
  }

  Cost attention(double queries, double keys) const {
    const double query_bytes = records_ * queries * inner_ * element_;
    const double key_bytes = records_ * keys * inner_ * element_;
    // On a GPU the result is kept twice, with and without padding, and the gradients pass through both forms.
    const double copies = work_.on_gpu && work_.batch.padded ? 2 : 1;
    return {sublayer(queries) + (1 + copies) * query_bytes + 2 * key_bytes,
            copies * 2 * (query_bytes + key_bytes)};
  }

  Cost self_attention(double length, bool causal) const {
    const double offsets = bias_matrix(length) * (work_.batch.padded && !causal ? records_ : 1);
    return attention(length, length) + Cost{offsets, product(records_ * length, width_, 3 * inner_)};
  }

  // ATen takes the position bias whole: one of these, or one for each record where it also hides padding.
  double bias_matrix(double length) const {
    return work_.on_gpu ? static_cast<double>(config_.num_heads) * length * length * element_ : 0;
  }

  Cost feed_forward(double length) const {
    const auto hidden = static_cast<double>(config_.d_ff);
    const double cells = records_ * length * hidden;
    const bool gated = config_.activation.gated;
    const double inputs = gated ? 2 : 1;
    const bool plain_relu = !gated && config_.activation.function == Activation::kRelu;
    double kept = plain_relu ? 1 + mask_ : inputs + 1;
    if (work_.on_gpu && gated) ++kept;
    return {sublayer(length) + cells * (kept * element_ + mask_),
            inputs * cells * element_ + product(records_ * length, width_, inputs * hidden)};
  }

  const T5Config& config_;
  const Workload& work_;
  double records_, width_, inner_;
  double element_, mask_;  // bytes for each element
};

}  // namespace

double activation_bytes(const T5Config& config, const Workload& work) {
  if (work.batch.records == 0) return 0;
  const Costs costs(config, work);
  const auto source = static_cast<double>(work.batch.source_length);
  const auto target = static_cast<double>(work.batch.target_length);
  const Cost encoder = costs.encoder_layer(source), decoder = costs.decoder_layer(source, target);

  // A stack's outputs are those of its embedding, its layers and its final norm.
  const bool keeps_all = work.training && !work.recompute;
  const auto stack = [&](int64_t layers, double length, const Cost& layer) {
    const auto count = static_cast<double>(layers);
    return Cost{(count + 2) * costs.output(length) + (keeps_all ? count * layer.kept : 0),
                keeps_all ? layer.passing : layer.peak()};
  };
  const Cost encoding = stack(config.num_layers, source, encoder);
  const Cost decoding = stack(config.num_decoder_layers, target, decoder) + costs.head(target);
  const double peak = std::max(encoding.peak(), encoding.kept + decoding.peak());
  return (peak + costs.bias_gradient(std::max(source, target))) * kAllocatorGaps;
}

}  // namespace strain::t5
