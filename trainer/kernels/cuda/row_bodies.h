// The bodies of the row-wise GPU kernels. A team of threads processes one row; team.cuh defines it.
//
// A team provides `member` (this thread's index), `size`, and the reductions max(x) and sum(x). Every member
// must call a reduction, and all get the same result. Each member loads and stores N elements at a time.
#pragma once

#include "trainer/kernels/cuda/expert_bodies.h"
#include "trainer/kernels/cuda/pack.h"
#include "trainer/kernels/element.h"
#include "trainer/kernels/rows.h"

namespace strain::cuda {

class RowDropout {
 public:
  STRAIN_BODY RowDropout(const Dropout& dropout, int64_t row)
      : key_(dropout.rate > 0 ? derive(derive(dropout.gpu_row_keys[row], dropout.site), 0) : 0),
        threshold_(dropout.threshold()),
        scale_(dropout.kept_scale()) {}

  // The values are those of the columns from `first` on.
  template <int N>
  STRAIN_BODY void apply(Pack<float, N>& values, int first) const {
    if (threshold_ == 0) return;
    for (int i = 0; i < N; ++i)
      values.at[i] = draw(key_, first + i) < threshold_ ? 0.0F : values.at[i] * scale_;
  }

 private:
  uint64_t key_;
  int32_t threshold_;
  float scale_;
};

template <class T, int N, class Team>
STRAIN_BODY void run_row(const DropoutAdd& k, int64_t row, const Team& team) {
  const RowDropout dropout(k.dropout, row);
  for (int column = team.member * N; column < k.rows.width; column += team.size * N) {
    const int64_t first = row * k.rows.width + column;
    Pack<float, N> values = load<T, N>(k.x, first), residual{};
    if (k.residual != nullptr) residual = load<T, N>(k.residual, first);
    dropout.apply(values, column);
    for (int i = 0; i < N; ++i) values.at[i] += residual.at[i];
    store<T>(values, k.y, first);
  }
}

// The function and the direction are constants here, so that no element pays for a branch or an unused slope.
template <class T, int N, Activation::Function function, bool backward, class Team>
STRAIN_BODY void activate_row(const Activate& k, int64_t row, const Team& team) {
  const RowDropout dropout(k.dropout, row);
  const bool gated = k.activation.gated;
  for (int column = team.member * N; column < k.rows.width; column += team.size * N) {
    const int64_t out = row * k.rows.width + column, in = gated ? out + row * k.rows.width : out;
    Pack<float, N> x = load<T, N>(k.x, in), gate, dy{}, y;
    for (int i = 0; i < N; ++i) gate.at[i] = 1;
    if (gated) gate = load<T, N>(k.x, in + k.rows.width);
    if (backward) dy = load<T, N>(k.dy, out);
    if (backward) dropout.apply(dy, column);
    for (int i = 0; i < N; ++i) {
      float slope = 0;
      const float value = evaluate(function, x.at[i], slope);
      y.at[i] = value * gate.at[i];
      x.at[i] = dy.at[i] * gate.at[i] * slope;
      gate.at[i] = dy.at[i] * value;
    }
    dropout.apply(y, column);
    if (k.y != nullptr) store<T>(y, k.y, out);
    if (backward) store<T>(x, k.dx, in);
    if (backward && gated) store<T>(gate, k.dx, in + k.rows.width);
  }
}

template <class T, int N, Activation::Function function, class Team>
STRAIN_BODY void activate_row(const Activate& k, int64_t row, const Team& team) {
  k.dy != nullptr ? activate_row<T, N, function, true>(k, row, team)
                  : activate_row<T, N, function, false>(k, row, team);
}

template <class T, int N, class Team>
STRAIN_BODY void run_row(const Activate& k, int64_t row, const Team& team) {
  switch (k.activation.function) {
    case Activation::kRelu:
      return activate_row<T, N, Activation::kRelu>(k, row, team);
    case Activation::kGelu:
      return activate_row<T, N, Activation::kGelu>(k, row, team);
    case Activation::kGeluTanh:
      return activate_row<T, N, Activation::kGeluTanh>(k, row, team);
    case Activation::kSilu:
      return activate_row<T, N, Activation::kSilu>(k, row, team);
  }
}

template <class T, int N, class Team>
STRAIN_BODY void run_row(const Rotate& k, int64_t row, const Team& team) {
  const auto half = static_cast<int>(k.half), heads = static_cast<int>(k.heads), pairs = heads * half;
  const auto unrotated = static_cast<int>(k.unrotated), head_width = 2 * half + unrotated;
  const int64_t start = row * k.rows.width;
  for (int pair = team.member * N; pair < pairs; pair += team.size * N) {
    const int angle = pair % half, column = pair / half * head_width + angle;
    const auto cosines = load<float, N>(k.cosines, row * half + angle);
    const auto sines = load<float, N>(k.sines, row * half + angle);
    auto a = load<T, N>(k.x, start + column), b = load<T, N>(k.x, start + column + half);
    for (int i = 0; i < N; ++i) {
      const float sine = k.backward ? -sines.at[i] : sines.at[i], first = a.at[i];
      a.at[i] = first * cosines.at[i] - b.at[i] * sine;
      b.at[i] = first * sine + b.at[i] * cosines.at[i];
    }
    store<T>(a, k.y, start + column);
    store<T>(b, k.y, start + column + half);
  }
  const auto copy = [&](int column) { store<T>(load<T, N>(k.x, start + column), k.y, start + column); };
  for (int i = team.member * N; i < heads * unrotated; i += team.size * N)
    copy(i + (i / unrotated + 1) * 2 * half);
  for (int column = heads * head_width + team.member * N; column < k.rows.width; column += team.size * N)
    copy(column);
}

template <class T, int N, bool is_capped, class Team>
STRAIN_BODY void cross_entropy_row(const CrossEntropy& k, int64_t row, const Team& team) {
  const int64_t start = row * k.stride, label = k.labels[row];
  const float inverse_cap = is_capped ? 1 / k.soft_cap : 0;
  const auto capped = [&](float logit) {
    return is_capped ? k.soft_cap * tanh_of(logit * inverse_cap) : logit;
  };
  // The label's logit must be read before the reductions. They synchronize the team, and after them another
  // thread may already be overwriting it with its gradient.
  const float label_logit = capped(load<T, 1>(k.logits, start + label).at[0]);
  const auto logits_at = [&](int column) {
    Pack<float, N> logits = load<T, N>(k.logits, start + column);
    for (int i = 0; i < N; ++i) logits.at[i] = capped(logits.at[i]);
    if (column + N <= k.rows.width) return logits;
    for (int i = 0; i < N; ++i) logits.at[i] = column + i < k.rows.width ? logits.at[i] : -INFINITY;
    return logits;
  };

  // Online softmax: one pass finds both the maximum and the sum, by rescaling the sum whenever the maximum
  // grows.
  float highest = -FLT_MAX, sum = 0;
  for (int column = team.member * N; column < k.rows.width; column += team.size * N) {
    const Pack<float, N> logits = logits_at(column);
    const float before = highest;
    for (int i = 0; i < N; ++i) highest = fmaxf(highest, logits.at[i]);
    sum *= exp_of_nonpositive(before - highest);
    for (int i = 0; i < N; ++i) sum += exp_of_nonpositive(logits.at[i] - highest);
  }
  const float peak = team.max(highest), total = team.sum(sum * exp_of_nonpositive(highest - peak));
  if (team.member == 0) k.losses[row] = logf(total) + (peak - label_logit);
  if (!k.differentiates) return;

  const float scale = k.gradient_scale / total;
  for (int column = team.member * N; column < k.rows.width; column += team.size * N) {
    Pack<float, N> values = logits_at(column);
    for (int i = 0; i < N; ++i) {
      // The padding is -infinity here, and its slope must be finite.
      const float squashed = is_capped ? fmaxf(values.at[i] * inverse_cap, -1) : 0;
      const float of_label = column + i == static_cast<int>(label) ? total : 0.0F;
      values.at[i] = (exp_of_nonpositive(values.at[i] - peak) - of_label) * scale * (1 - squashed * squashed);
    }
    store<T>(values, k.logits, start + column);
  }
}

template <class T, int N, class Team>
STRAIN_BODY void run_row(const CrossEntropy& k, int64_t row, const Team& team) {
  k.soft_cap != 0 ? cross_entropy_row<T, N, true>(k, row, team)
                  : cross_entropy_row<T, N, false>(k, row, team);
}

// Returns whether the arrays, and offsets of `numel` elements, are all aligned for kPackBytes loads.
inline bool aligned(const Rows& rows, int64_t numel, std::initializer_list<const void*> arrays) {
  auto bits = static_cast<uintptr_t>(numel * element_bytes(rows.dtype));
  for (const void* array : arrays) bits |= reinterpret_cast<uintptr_t>(array);
  return bits % kPackBytes == 0;
}

inline bool packs(const DropoutAdd& k) { return aligned(k.rows, k.rows.width, {k.x, k.residual, k.y}); }
inline bool packs(const Activate& k) { return aligned(k.rows, k.rows.width, {k.x, k.y, k.dy, k.dx}); }
inline bool packs(const SumRows& k) { return aligned(k.rows, k.rows.width, {k.x, k.y}); }
inline bool packs(const GateExperts& k) {
  return aligned(k.rows, k.rows.width, {k.x, k.bias, k.y, k.dy, k.dx});
}
inline bool packs(const CrossEntropy& k) { return aligned(k.rows, k.stride, {k.logits}); }
inline bool packs(const Rotate& k) {
  return aligned(k.rows, k.rows.width | k.half | k.unrotated, {k.x, k.y, k.cosines, k.sines});
}

// Calls use(kernel, T{}, std::integral_constant<int, N>{}) with the template arguments for run_row(). N is 1
// if the arrays are not aligned for wide loads.
template <class Use>
void specialize(const RowKernel& any, Use use) {
  const auto for_kernel = [&](const auto& kernel) {
    with_type(kernel.rows.dtype, [&](auto type) {
      using Whole = std::integral_constant<int, kPackBytes / sizeof type>;
      packs(kernel) ? use(kernel, type, Whole{}) : use(kernel, type, std::integral_constant<int, 1>{});
    });
  };
  std::visit(for_kernel, any);
}

}  // namespace strain::cuda
