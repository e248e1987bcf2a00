// The bodies of the GPU's row kernels for a mixture of experts. row_bodies.h says what a team is.
#pragma once

#include "trainer/kernels/cuda/pack.h"
#include "trainer/kernels/element.h"
#include "trainer/kernels/rows.h"

namespace strain::cuda {

// The inputs for N outputs of a gated activation. They are two packs of a row: all the gates and all the up
// projections, or two neighbouring packs in which the two take turns.
template <int N, bool interleaved>
struct GatePacks {
  Pack<float, N> packs[2];

  STRAIN_BODY float& gate(int i) { return interleaved ? packs[2 * i / N].at[2 * i % N] : packs[0].at[i]; }
  STRAIN_BODY float& up(int i) {
    return interleaved ? packs[(2 * i + 1) / N].at[(2 * i + 1) % N] : packs[1].at[i];
  }

  // Returns where a pack begins, for the outputs from `column` on of a row that has `width` outputs.
  static STRAIN_BODY int64_t start(int pack, int64_t row, int column, int64_t width) {
    return 2 * row * width + (interleaved ? 2 * column + pack * N : column + pack * width);
  }
};

// Returns the activation, and replaces `gate` and `up` by its derivatives with respect to them.
template <Activation::Function function, bool clamped>
STRAIN_BODY float apply_gate(const ExpertActivation& activation, float& gate, float& up) {
  const bool gate_is_cut = clamped && gate > activation.limit,
             up_is_cut = clamped && fabsf(up) > activation.limit;
  const float alpha = clamped ? activation.alpha : 1;
  float slope = 0;
  const float scaled = evaluate(function, (gate_is_cut ? activation.limit : gate) * alpha, slope);
  const float value = clamped ? scaled * reciprocal(alpha) : scaled;
  const float factor = clamped ? (up_is_cut ? copysignf(activation.limit, up) : up) + 1 : up;
  gate = gate_is_cut ? 0 : slope * factor;
  up = up_is_cut ? 0 : value;
  return value * factor;
}

template <class T, int N, Activation::Function function, bool clamped, class Team>
STRAIN_BODY void gate_row(const GateExperts& k, int64_t row, const Team& team) {
  using Inputs = GatePacks<N, clamped>;
  const int64_t width = k.rows.width, choice = k.choices[row];
  const float weight = k.weights[choice];
  const bool backward = k.dy != nullptr;
  float dweight = 0;
  for (int column = team.member * N; column < width; column += team.size * N) {
    Inputs x;
    for (int pack = 0; pack < 2; ++pack) {
      x.packs[pack] = load<T, N>(k.x, Inputs::start(pack, row, column, width));
      if (k.bias == nullptr) continue;
      const Pack<float, N> bias = load<T, N>(k.bias, Inputs::start(pack, k.experts[choice], column, width));
      for (int i = 0; i < N; ++i) x.packs[pack].at[i] += bias.at[i];
    }
    Pack<float, N> dy{}, y;
    if (backward) dy = load<T, N>(k.dy, row * width + column);
    for (int i = 0; i < N; ++i) {
      const float value = apply_gate<function, clamped>(k.activation, x.gate(i), x.up(i));
      y.at[i] = value * weight;
      dweight += dy.at[i] * value;
      x.gate(i) *= dy.at[i] * weight;
      x.up(i) *= dy.at[i] * weight;
    }
    store<T>(y, k.y, row * width + column);
    if (!backward) continue;
    for (int pack = 0; pack < 2; ++pack)
      store<T>(x.packs[pack], k.dx, Inputs::start(pack, row, column, width));
  }
  if (!backward) return;
  dweight = team.sum(dweight);
  if (team.member == 0) k.dweights[choice] = dweight;
}

template <class T, int N, class Team>
STRAIN_BODY void run_row(const GateExperts& k, int64_t row, const Team& team) {
  if (k.activation.limit > 0) return gate_row<T, N, Activation::kSilu, true>(k, row, team);
  switch (k.activation.function) {
    case Activation::kRelu:
      return gate_row<T, N, Activation::kRelu, false>(k, row, team);
    case Activation::kGelu:
      return gate_row<T, N, Activation::kGelu, false>(k, row, team);
    case Activation::kGeluTanh:
      return gate_row<T, N, Activation::kGeluTanh, false>(k, row, team);
    case Activation::kSilu:
      return gate_row<T, N, Activation::kSilu, false>(k, row, team);
  }
}

template <class T, int N, class Team>
STRAIN_BODY void run_row(const SumRows& k, int64_t row, const Team& team) {
  for (int column = team.member * N; column < k.rows.width; column += team.size * N) {
    Pack<float, N> sum{};
    for (int64_t term = 0; term < k.terms; ++term) {
      const Pack<float, N> values = load<T, N>(k.x, k.sources[row * k.terms + term] * k.rows.width + column);
      for (int i = 0; i < N; ++i) sum.at[i] += values.at[i];
    }
    store<T>(sum, k.y, row * k.rows.width + column);
  }
}

}  // namespace strain::cuda
