// The gated delta rule for one chunk of tokens. docs/development/delta-rule.md derives the formulas, and the
// names here are its letters.
#if defined(STRAIN_KERNELS_DELTA_CHUNK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRAIN_KERNELS_DELTA_CHUNK_INL_H
#undef STRAIN_KERNELS_DELTA_CHUNK_INL_H
#else
#define STRAIN_KERNELS_DELTA_CHUNK_INL_H
#endif

#include "trainer/kernels/cpu/product-inl.h"
#include "trainer/kernels/delta_net.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// Longer chunks take more multiplications for each token, and shorter ones read the state more often.
inline constexpr int64_t kChunkRows = 32;

using ChunkFactors = std::array<float, kChunkRows>;

HWY_INLINE Left plain(Panel panel) { return {panel.data, panel.stride, 1}; }
HWY_INLINE Left flipped(Panel panel) { return {panel.data, 1, panel.stride}; }

HWY_INLINE float dot(const float* a, const float* b, int64_t count) {
  Vector sum = zeros();
  for_each_part(0, count,
                [&](Part part) STRAIN_LOOP { sum = hn::MulAdd(load(a, part), load(b, part), sum); });
  return sum_of(sum);
}

// These two work on whole vectors, so they also write a panel's padding.
HWY_INLINE void scale(float* row, float factor, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes()) store(hn::Mul(load(row + i), splat(factor)), row + i);
}

HWY_INLINE void add_scaled(float* row, const float* other, float factor, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes())
    store(hn::MulAdd(load(other + i), splat(factor), load(row + i)), row + i);
}

// The caller fills `q` and `k` and calls set_keys(). For each head of the values it then fills `v`, and calls
// set_gates() and the steps that it needs. Outputs and their gradients lack the factor 1 / sqrt(key width).
struct DeltaChunk {
  int64_t key_width, value_width;
  Panel q, k, v, x;
  Panel k_t;              // the transpose of k
  Panel qk, kk, d, t, p;  // [rows, rows]
  int64_t rows = 0;
  ChunkFactors q_scales, k_scales, beta, e, f;

  float whole_decay() const { return e[rows - 1]; }

  void normalize(Panel vectors, ChunkFactors& scales) const {
    for (int64_t i = 0; i < rows; ++i) {
      scales[i] = 1 / std::sqrt(dot(vectors[i], vectors[i], key_width) + kDeltaNormEpsilon);
      scale(vectors[i], scales[i], key_width);
    }
  }

  void set_keys(bool with_queries) {
    normalize(k, k_scales);
    read_panel_transposed(k.data, k.stride, {rows, key_width}, k_t);
    multiply<false>({rows, rows, key_width, plain(k), k_t, kk});
    if (!with_queries) return;
    normalize(q, q_scales);
    multiply<false>({rows, rows, key_width, plain(q), k_t, qk});
  }

  // Row i has its logarithm of the decay at log_decays[i * stride], and likewise its beta.
  void set_gates(const float* log_decays, const float* betas, int64_t stride) {
    e.fill(0);
    for (int64_t i = 0; i < rows; ++i) {
      beta[i] = betas[i * stride];
      e[i] = (i > 0 ? e[i - 1] : 0) + log_decays[i * stride];
    }
    for (int64_t first = 0; first < rows; first += lanes()) {
      store(exp_or_zero(load(&e[first])), &e[first]);
      const Vector columns = hn::Iota(Floats(), static_cast<float>(first));
      Vector sums = zeros();
      for (int64_t i = 0; i < rows; ++i) {
        const Vector row = splat(static_cast<float>(i));
        sums = hn::IfThenElseZero(hn::Lt(columns, row), hn::Add(sums, splat(log_decays[i * stride])));
        store(hn::IfThenElseZero(hn::Le(columns, row), exp_or_zero(sums)), d[i] + first);
        // The triangle is inverted without its decays, whose products would be subnormal and slow.
        Vector earlier = zeros();
        for (int64_t j = first; j < i; ++j)
          earlier = hn::MulAdd(splat(kk[i][j]), load(t[j] + first), earlier);
        const Vector identity = hn::IfThenElseZero(hn::Eq(columns, row), splat(1));
        store(hn::NegMulAdd(splat(beta[i]), earlier, identity), t[i] + first);
      }
    }
    decay(t, t);
    std::copy_n(d[rows - 1], rows, f.begin());
  }

  // Multiplies a [rows, rows] matrix by D, element by element.
  void decay(Panel from, Panel to) const {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < rows; j += lanes())
        store(hn::Mul(load(from[i] + j), load(d[i] + j)), to[i] + j);
    }
  }

  void find_new_values(Panel state, Panel n) const {
    multiply<false>({rows, value_width, key_width, plain(k), state, x});
    for (int64_t i = 0; i < rows; ++i) {
      scale(x[i], -beta[i] * e[i], value_width);
      add_scaled(x[i], v[i], beta[i], value_width);
    }
    multiply<false>({rows, value_width, rows, plain(t), x, n});
  }

  void find_output(Panel state, Panel n, Panel o) const {
    multiply<false>({rows, value_width, key_width, plain(q), state, o});
    for (int64_t i = 0; i < rows; ++i) scale(o[i], e[i], value_width);
    decay(qk, p);
    multiply<false>({rows, value_width, rows, plain(p), n, o, /*add=*/true});
  }

  void advance(Panel state, Panel n) const {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < value_width; j += lanes())
        store(hn::Mul(load(n[i] + j), splat(f[i])), x[i] + j);
    }
    for (int64_t i = 0; i < key_width; ++i) scale(state[i], whole_decay(), value_width);
    multiply<false>({key_width, value_width, rows, plain(k_t), x, state, /*add=*/true});
  }
};

// The backward pass of a chunk. For each head of the values, the caller fills `d_o` and calls run(). That
// gives `d_v`, `d_g` and `d_beta`, and adds to `d_q` and `d_k`, which the heads of a group share.
struct DeltaChunkGradients {
  Panel d_q, d_k, term;  // [rows, key width]
  Panel d_o, d_n, d_v;   // [rows, value width]
  Panel d_p, d_a;        // [rows, rows]
  Panel n_t, d_state_t;  // transposes
  ChunkFactors d_g, d_beta;

  // `state_t` is the transposed state before the chunk. `d_state` comes as the gradient of the state after
  // the chunk, and leaves as that of the state before.
  void run(const DeltaChunk& c, Panel state_t, Panel n, Panel d_state) {
    const int64_t rows = c.rows, keys = c.key_width, values = c.value_width;
    read_panel_transposed(n.data, n.stride, {rows, values}, n_t);
    read_panel_transposed(d_state.data, d_state.stride, {keys, values}, d_state_t);

    // Until it is multiplied by beta at the end, d_v holds dX.
    multiply<false>({rows, values, keys, plain(c.k), d_state, d_n});
    for (int64_t i = 0; i < rows; ++i) scale(d_n[i], c.f[i], values);
    c.decay(c.qk, c.p);
    multiply<false>({rows, values, rows, flipped(c.p), d_o, d_n, /*add=*/true});
    multiply<false>({rows, values, rows, flipped(c.t), d_n, d_v});

    // These two are the gradients of P and A, times D.
    multiply<false>({rows, rows, values, plain(d_o), n_t, d_p});
    multiply<false>({rows, rows, values, plain(d_v), n_t, d_a});
    c.decay(d_p, d_p);
    c.decay(d_a, d_a);
    for (int64_t i = 0; i < rows; ++i) {
      scale(d_a[i], -1, rows);
      d_a[i][i] = 0;
    }

    ChunkFactors by_e, by_f;  // the gradients of the logarithms of e and f
    multiply<false>({rows, keys, values, plain(d_o), state_t, term});
    for (int64_t i = 0; i < rows; ++i) {
      by_e[i] = c.e[i] * dot(c.q[i], term[i], keys);
      add_scaled(d_q[i], term[i], c.e[i], keys);
    }
    multiply<false>({rows, keys, rows, plain(d_p), c.k, d_q, /*add=*/true});

    multiply<false>({rows, keys, values, plain(d_v), state_t, term});
    for (int64_t i = 0; i < rows; ++i) {
      scale(term[i], -c.e[i], keys);
      by_e[i] += c.beta[i] * dot(c.k[i], term[i], keys);
    }
    multiply<false>({rows, keys, rows, plain(d_a), c.k, term, /*add=*/true});
    for (int64_t i = 0; i < rows; ++i) {
      d_beta[i] = dot(d_v[i], c.v[i], values) + dot(c.k[i], term[i], keys);
      add_scaled(d_k[i], term[i], c.beta[i], keys);
      scale(d_a[i], c.beta[i], rows);
      scale(d_v[i], c.beta[i], values);
    }

    multiply<false>({rows, keys, values, plain(n), d_state_t, term});
    for (int64_t i = 0; i < rows; ++i) {
      by_f[i] = c.f[i] * dot(c.k[i], term[i], keys);
      add_scaled(d_k[i], term[i], c.f[i], keys);
    }
    multiply<false>({rows, keys, rows, flipped(d_p), c.q, d_k, /*add=*/true});
    multiply<false>({rows, keys, rows, flipped(d_a), c.k, d_k, /*add=*/true});

    float overlap = 0;
    for (int64_t i = 0; i < values; ++i) overlap += dot(state_t[i], d_state_t[i], keys);
    by_e[rows - 1] += c.whole_decay() * overlap;
    sum_decay_gradients(c, by_e, by_f);
    step_back(c, d_state);
  }

  // Token t's decay is a factor of e[i] for i >= t, of f[j] for j < t, and of D[i][j] for both. Summing just
  // those terms leaves nothing to cancel, so the gradient is accurate even for a head that forgets at once.
  void sum_decay_gradients(const DeltaChunk& c, const ChunkFactors& by_e, ChunkFactors by_column) {
    float later = 0;
    for (int64_t t = c.rows - 1; t >= 0; --t) {
      Vector sum = zeros();
      for_each_part(0, t, [&](Part part) STRAIN_LOOP {
        Vector terms = hn::MulAdd(load(d_p[t], part), load(c.qk[t], part), load(by_column.data(), part));
        terms = hn::MulAdd(load(d_a[t], part), load(c.kk[t], part), terms);
        store(terms, by_column.data(), part);
        sum = hn::Add(sum, terms);
      });
      later += by_e[t];
      d_g[t] = later + sum_of(sum);
    }
  }

  void step_back(const DeltaChunk& c, Panel d_state) const {
    const int64_t values = c.value_width;
    for (int64_t i = 0; i < c.key_width; ++i) scale(d_state[i], c.whole_decay(), values);
    for (int64_t i = 0; i < c.rows; ++i) {
      scale(d_o[i], c.e[i], values);
      for (int64_t j = 0; j < values; j += lanes())
        store(hn::Mul(load(d_v[i] + j), splat(-c.e[i])), d_n[i] + j);
    }
    multiply<false>({c.key_width, values, c.rows, flipped(c.q), d_o, d_state, /*add=*/true});
    multiply<false>({c.key_width, values, c.rows, plain(c.k_t), d_n, d_state, /*add=*/true});
  }

  // Turns the gradients of the unit vectors into those of the queries and keys as they came.
  void unnormalize(const DeltaChunk& c) const {
    for (int64_t i = 0; i < c.rows; ++i) {
      add_scaled(d_q[i], c.q[i], -dot(c.q[i], d_q[i], c.key_width), c.key_width);
      add_scaled(d_k[i], c.k[i], -dot(c.k[i], d_k[i], c.key_width), c.key_width);
      scale(d_q[i], c.q_scales[i], c.key_width);
      scale(d_k[i], c.k_scales[i], c.key_width);
    }
  }
};

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
