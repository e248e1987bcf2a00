// The row kernels of a mixture of experts. They are a part of rows.cpp.
#if defined(STRAIN_KERNELS_EXPERT_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRAIN_KERNELS_EXPERT_ROWS_INL_H
#undef STRAIN_KERNELS_EXPERT_ROWS_INL_H
#else
#define STRAIN_KERNELS_EXPERT_ROWS_INL_H
#endif

#include "trainer/kernels/cpu/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// Loads the gates and the up projections for one part of an output row that is `width` wide.
template <bool kInterleaved, class T>
HWY_INLINE void load_gate_and_up(const T* row, int64_t width, Part part, Vector& gate, Vector& up) {
  if constexpr (kInterleaved) {
    float pairs[2 * kMaxLanes] = {};
    for_each_part(0, 2 * part.count, [&](Part half) STRAIN_LOOP {
      store(load(row + 2 * part.first, half), pairs + half.first);
    });
    hn::LoadInterleaved2(Floats(), pairs, gate, up);
  } else {
    gate = load(row, part);
    up = load(row + width, part);
  }
}

template <bool kInterleaved, class T>
HWY_INLINE void store_gate_and_up(Vector gate, Vector up, T* row, int64_t width, Part part) {
  if constexpr (kInterleaved) {
    float pairs[2 * kMaxLanes];
    hn::StoreInterleaved2(gate, up, Floats(), pairs);
    for_each_part(0, 2 * part.count, [&](Part half) STRAIN_LOOP {
      store(load(pairs + half.first), row + 2 * part.first, half);
    });
  } else {
    store(gate, row, part);
    store(up, row + width, part);
  }
}

// Returns the activation, and replaces `gate` and `up` by its derivatives with respect to them.
template <bool kClamped>
HWY_INLINE Vector apply_gate(const ExpertActivation& activation, Vector& gate, Vector& up) {
  Vector slope, value, factor = up;
  if constexpr (kClamped) {
    const Vector limit = splat(activation.limit);
    const auto gate_is_cut = hn::Gt(gate, limit), up_is_cut = hn::Gt(hn::Abs(up), limit);
    const Vector scaled = hn::Mul(hn::IfThenElse(gate_is_cut, limit, gate), splat(activation.alpha));
    value = hn::Mul(evaluate(Activation::kSilu, scaled, slope), splat(1 / activation.alpha));
    factor = hn::Add(hn::IfThenElse(up_is_cut, hn::CopySign(limit, up), up), splat(1));
    gate = hn::IfThenZeroElse(gate_is_cut, hn::Mul(slope, factor));
    up = hn::IfThenZeroElse(up_is_cut, value);
  } else {
    value = evaluate(activation.function, gate, slope);
    gate = hn::Mul(slope, factor);
    up = value;
  }
  return hn::Mul(value, factor);
}

template <bool kClamped>
void gate_experts(const GateExperts k, const Chunk& chunk) {
  for_each_row(k.rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const int64_t width = k.rows.width, out = row * width, choice = k.choices[row];
    const Vector weight = splat(k.weights[choice]);
    Vector dweight = zeros();
    for_each_part(0, width, [&](Part part) STRAIN_LOOP {
      Vector gate, up;
      load_gate_and_up<kClamped>(static_cast<const T*>(k.x) + 2 * out, width, part, gate, up);
      if (k.bias != nullptr) {
        const T* bias = static_cast<const T*>(k.bias) + 2 * width * k.experts[choice];
        Vector gate_bias, up_bias;
        load_gate_and_up<kClamped>(bias, width, part, gate_bias, up_bias);
        gate = hn::Add(gate, gate_bias);
        up = hn::Add(up, up_bias);
      }
      const Vector value = apply_gate<kClamped>(k.activation, gate, up);
      if (k.dy != nullptr) {
        const Vector dy = load(static_cast<const T*>(k.dy) + out, part), dvalue = hn::Mul(dy, weight);
        dweight = hn::MulAdd(dy, value, dweight);
        store_gate_and_up<kClamped>(hn::Mul(dvalue, gate), hn::Mul(dvalue, up),
                                    static_cast<T*>(k.dx) + 2 * out, width, part);
      }
      store(hn::Mul(value, weight), static_cast<T*>(k.y) + out, part);
    });
    if (k.dy != nullptr) k.dweights[choice] = sum_of(dweight);
  });
}

inline void run_chunk(const GateExperts& k, const Chunk& chunk) {
  k.activation.is_clamped() ? gate_experts<true>(k, chunk) : gate_experts<false>(k, chunk);
}

inline void run_chunk(const SumRows k, const Chunk& chunk) {
  for_each_row(k.rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const int64_t* sources = k.sources + row * k.terms;
    for_each_part(0, k.rows.width, [&](Part part) STRAIN_LOOP {
      Vector sum = zeros();
      for (int64_t term = 0; term < k.terms; ++term)
        sum = hn::Add(sum, load(static_cast<const T*>(k.x) + sources[term] * k.rows.width, part));
      store(sum, static_cast<T*>(k.y) + row * k.rows.width, part);
    });
  });
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
