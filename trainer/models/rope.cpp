#include "trainer/models/rope.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "runtime/error.h"

namespace strain {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi, kLeastBase = 1.001, kMostBase = 1e12;
constexpr const char* kShareKey = "partial_rotary_factor";
constexpr std::array<std::string_view, 6> kScalings{"linear", "dynamic",  "llama3",
                                                    "yarn",   "longrope", "proportional"};

// Interpolates between the frequency divided by `factor` (a share of 0) and the plain frequency (a share of
// 1).
float blend(float frequency, double factor, double plain_share) {
  return static_cast<float>(std::lerp(frequency / factor, frequency, std::clamp(plain_share, 0.0, 1.0)));
}

}  // namespace

Rope::Rope(const Fields& parameters, const Surroundings& model)
    : rotated_width_(model.head_width), trained_positions_(model.positions), positions_(model.positions) {
  const std::string key = parameters.has("type") && !parameters.has("rope_type") ? "type" : "rope_type";
  std::string type = parameters.text(key, "default");
  if (model.yarn_is_longrope && (type == "yarn" || type == "su")) type = "longrope";
  base_ = parameters.real("rope_theta", model.base, kLeastBase, kMostBase);

  // The proportional form spreads its frequencies over the whole head, and stops the slowest pairs.
  const bool is_proportional = type == "proportional";
  if (!model.rotated_share && !is_proportional) parameters.require(kShareKey, "1");
  const double share = parameters.real(kShareKey, model.rotated_share.value_or(1), 0, 1);
  const auto share_width = static_cast<int64_t>(share * static_cast<double>(model.head_width));
  if (!is_proportional) {
    if (share_width == 0 || share_width % 2 != 0) {
      throw Error(
          "{}: with a \"{}\" of {}, RoPE would rotate {} of a head's {} columns, but that number must be "
          "even and above 0. Correct the factor or the head's width.",
          parameters.origin(), kShareKey, share, share_width, model.head_width);
    }
    rotated_width_ = share_width;
  }
  frequencies_ = plain_frequencies(base_);
  std::fill(frequencies_.begin() + share_width / 2, frequencies_.end(), 0.0F);
  if (type == "default") return;

  if (std::ranges::count(kScalings, type) == 0)
    parameters.refuse(key, fmt::format("a scaling that strain implements: {}", fmt::join(kScalings, ", ")));
  const auto positions = static_cast<double>(model.positions);
  const double own_original = parameters.real("original_max_position_embeddings", positions, 1, 1e9);
  const bool has_original = type == "llama3" || type == "yarn" || type == "longrope";
  const double original = has_original && model.original_positions
                              ? static_cast<double>(*model.original_positions)
                              : own_original;
  const double usual_factor = type == "yarn"       ? positions / original
                              : type == "longrope" ? std::max(1.0, positions / original)
                              : is_proportional    ? 1
                                                   : 0;
  factor_ = parameters.real("factor", usual_factor, 1, 1e6);
  positions_ = std::max(model.positions, static_cast<int64_t>(original * factor_));
  dynamic_ = type == "dynamic";
  if (type == "linear" || is_proportional) {
    for (float& frequency : frequencies_) frequency = blend(frequency, factor_, 0);
  }
  if (type == "llama3") scale_as_llama3(parameters, original);
  if (type == "yarn") scale_as_yarn(parameters, original);
  if (type == "longrope") scale_as_longrope(parameters, original);
}

std::vector<float> Rope::frequencies(int64_t max_length) const {
  if (longest_short_sequence_ && max_length > *longest_short_sequence_) return long_frequencies_;
  if (!dynamic_ || max_length <= trained_positions_) return frequencies_;
  const double excess =
      factor_ * static_cast<double>(max_length) / static_cast<double>(trained_positions_) - (factor_ - 1);
  const auto width = static_cast<double>(rotated_width_);
  return plain_frequencies(base_ * std::pow(excess, width / (width - 2)));
}

// This computes in fp32 because transformers does. At position 100,000 the last bit is worth a hundredth of a
// radian.
std::vector<float> Rope::plain_frequencies(double base) const {
  std::vector<float> all;
  for (int64_t i = 0; i < rotated_width_; i += 2) {
    all.push_back(
        1 / std::pow(static_cast<float>(base), static_cast<float>(i) / static_cast<float>(rotated_width_)));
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
  const auto width = static_cast<double>(rotated_width_);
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

// LongRoPE divides each pair's frequency by a factor of its own.
void Rope::scale_as_longrope(const Fields& scaling, double original) {
  const auto divided_by = [&](const char* key) {
    const std::vector<double> factors = scaling.reals(key, 1e-9, 1e9);
    if (factors.size() != frequencies_.size())
      scaling.refuse(key, fmt::format("a list of {} numbers", frequencies_.size()));
    std::vector<float> all = frequencies_;
    for (size_t i = 0; i < all.size(); ++i) all[i] = blend(all[i], factors[i], 0);
    return all;
  };
  long_frequencies_ = divided_by("long_factor");
  frequencies_ = divided_by("short_factor");
  longest_short_sequence_ = static_cast<int64_t>(original);
  amplitude_ =
      scaling.real("attention_factor", std::sqrt(1 + std::log(factor_) / std::log(original)), 1e-9, 1e9);
}

// transformers 5 moved "rope_theta" and "rope_scaling" into "rope_parameters".
Fields rope_parameters(const Fields& model, const RopeDefaults& defaults) {
  return model.child(model.has("rope_scaling") ? "rope_scaling" : "rope_parameters", defaults.parameters);
}

Rope read_rope(const Fields& model, int64_t head_width, int64_t positions, const RopeDefaults& defaults) {
  constexpr const char* kOriginalKey = "original_max_position_embeddings";
  Rope::Surroundings surroundings{.head_width = head_width,
                                  .positions = positions,
                                  .base = model.real("rope_theta", defaults.base, kLeastBase, kMostBase),
                                  .original_positions = defaults.original_positions,
                                  .yarn_is_longrope = defaults.yarn_is_longrope};
  if (defaults.rotated_share) {
    surroundings.rotated_share = model.real(kShareKey, *defaults.rotated_share, 0, 1);
  } else {
    model.require(kShareKey, "1");
  }
  if (model.has(kOriginalKey)) surroundings.original_positions = model.integer(kOriginalKey, 0, 2, INT32_MAX);
  return {rope_parameters(model, defaults), surroundings};
}

Rope read_rope(const Fields& model, int64_t head_width, int64_t positions, const LayerRope& layer) {
  model.require(kShareKey, "1");
  const Fields by_type = model.child("rope_parameters");
  if (by_type.has("rope_type") || by_type.has("rope_theta"))
    model.refuse("rope_parameters", "an object with the parameters for each type of layer");
  const Fields own = by_type.child(layer.type, layer.parameters);
  const double older_base =
      layer.base_key != nullptr ? model.real(layer.base_key, layer.base, kLeastBase, kMostBase) : layer.base;
  const bool has_older_scaling = layer.scaling_key != nullptr && model.has(layer.scaling_key);
  return {has_older_scaling ? model.child(layer.scaling_key) : own,
          {head_width, positions, own.real("rope_theta", older_base, kLeastBase, kMostBase)}};
}

}  // namespace strain
