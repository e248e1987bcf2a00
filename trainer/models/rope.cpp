#include "trainer/models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace strain {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;

// Interpolates between the frequency divided by `factor` (a share of 0) and the plain frequency (a share of
// 1).
float blend(float frequency, double factor, double plain_share) {
  return static_cast<float>(std::lerp(frequency / factor, frequency, std::clamp(plain_share, 0.0, 1.0)));
}

}  // namespace

// transformers 5 moved "rope_theta" and "rope_scaling" into "rope_parameters".
Rope::Rope(const Fields& model, int64_t head_width, int64_t positions)
    : head_width_(head_width), trained_positions_(positions), positions_(positions) {
  const Fields scaling = model.child(model.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  model.require("partial_rotary_factor", "1");
  scaling.require("partial_rotary_factor", "1");
  base_ = scaling.real("rope_theta", model.real("rope_theta", 10000, 1.001, 1e12), 1.001, 1e12);
  frequencies_ = plain_frequencies(base_);

  const std::string key = scaling.has("type") && !scaling.has("rope_type") ? "type" : "rope_type";
  const std::string type = scaling.text(key, "default");
  if (type == "default") return;
  if (type != "linear" && type != "dynamic" && type != "llama3" && type != "yarn") {
    scaling.refuse(key, "a scaling that strain implements: linear, dynamic, llama3 or yarn");
  }
  const double original =
      scaling.real("original_max_position_embeddings", static_cast<double>(positions), 1, 1e9);
  factor_ = scaling.real("factor", type == "yarn" ? static_cast<double>(positions) / original : 0, 1, 1e6);
  positions_ = std::max(positions, static_cast<int64_t>(original * factor_));
  dynamic_ = type == "dynamic";
  if (type == "linear") {
    for (float& frequency : frequencies_) frequency = blend(frequency, factor_, 0);
  }
  if (type == "llama3") scale_as_llama3(scaling, original);
  if (type == "yarn") scale_as_yarn(scaling, original);
}

std::vector<float> Rope::frequencies(int64_t max_length) const {
  if (!dynamic_ || max_length <= trained_positions_) return frequencies_;
  const double excess =
      factor_ * static_cast<double>(max_length) / static_cast<double>(trained_positions_) - (factor_ - 1);
  const auto width = static_cast<double>(head_width_);
  return plain_frequencies(base_ * std::pow(excess, width / (width - 2)));
}

// This computes in fp32 because transformers does. At position 100,000 the last bit is worth a hundredth of a
// radian.
std::vector<float> Rope::plain_frequencies(double base) const {
  std::vector<float> all;
  for (int64_t i = 0; i < head_width_; i += 2) {
    all.push_back(
        1 / std::pow(static_cast<float>(base), static_cast<float>(i) / static_cast<float>(head_width_)));
  }
  return all;
}

// Llama 3 scales each pair according to how many rotations it makes within the original length.
void Rope::scale_as_llama3(const Fields& scaling, double original) {
  const double low = scaling.real("low_freq_factor", 0, 1e-9, 1e9);
  const double high = scaling.real("high_freq_factor", 0, low * 1.000001, 1e10);
  for (float& frequency : frequencies_) {
    frequency = blend(frequency, factor_, (original * frequency / kTwoPi - low) / (high - low));
  }
}

// YaRN scales each pair according to where it lies between the pairs that make "beta_fast" and "beta_slow"
// rotations within the original length.
void Rope::scale_as_yarn(const Fields& scaling, double original) {
  const auto width = static_cast<double>(head_width_);
  const auto pair_with_rotations = [&](const char* key, double fallback) {
    return width * std::log(original / (scaling.real(key, fallback, 1e-9, 1e9) * kTwoPi)) /
           (2 * std::log(base_));
  };
  double low = pair_with_rotations("beta_fast", 32), high = pair_with_rotations("beta_slow", 1);
  if (scaling.flag("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, width - 1);
  if (high == low) high += 0.001;
  for (size_t i = 0; i < frequencies_.size(); ++i) {
    frequencies_[i] = blend(frequencies_[i], factor_, (high - static_cast<double>(i)) / (high - low));
  }
  const auto gain = [&](double weight) { return 1 + 0.1 * weight * std::log(factor_); };
  const double some = scaling.real("mscale", 0, 0, 1e3), all = scaling.real("mscale_all_dim", 0, 0, 1e3);
  amplitude_ =
      scaling.real("attention_factor", some > 0 && all > 0 ? gain(some) / gain(all) : gain(1), 1e-9, 1e9);
}

}  // namespace strain
