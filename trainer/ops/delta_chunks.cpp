// docs/development/delta-rule.md derives the formulas, and the names here are its letters.
#include "trainer/ops/delta_chunks.h"

#include <ATen/Context.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/stack.h>

#include <cmath>

#include "trainer/kernels/cuda/delta_net.h"
#include "trainer/kernels/switches.h"
#include "trainer/ops/delta_tiles.h"
#include "trainer/ops/plain_delta.h"

namespace strain::ops {
namespace {

// Lets a 16-bit run's fp32 products use the tensor cores. TF32 has at least as many digits as the queries,
// keys and values came with.
class Tf32For16Bits {
 public:
  explicit Tf32For16Bits(const at::Tensor& input)
      : switches_(input.is_cuda() && input.element_size() == 2 && !at::globalContext().allowTF32CuBLAS()) {
    if (switches_) at::globalContext().setAllowTF32CuBLAS(true);
  }
  ~Tf32For16Bits() {
    if (switches_) at::globalContext().setAllowTF32CuBLAS(false);
  }
  Tf32For16Bits(const Tf32For16Bits&) = delete;
  Tf32For16Bits& operator=(const Tf32For16Bits&) = delete;

 private:
  bool switches_;
};

at::Tensor row_dots(const at::Tensor& a, const at::Tensor& b) { return a.mul(b).sum(-1, /*keepdim=*/true); }

// The linear recurrence `state after a chunk = transition x state before it + term`. Its gradient follows the
// same recurrence backwards, with the transitions transposed. Its products never use TF32, whose rounding
// would build up from chunk to chunk.
struct ChunkRecurrence {
  const DeltaSlab& slab;
  at::Tensor transitions;  // [chunks, heads, key width, key width]
  at::Tensor slots;        // [chunks + 2, heads, key width, value width]: the terms, zero, the carried state

  at::Tensor terms() const { return slots.slice(0, 0, slab.chunks()).flatten(0, 1); }

  // Returns the state that enters each tile.
  at::Tensor scan(const at::Tensor& carried, bool backward) const {
    const at::NoTF32Guard no_tf32;
    slots[slab.chunks()].zero_();
    if (carried.defined()) slots.slice(0, slab.chunks() + 1).copy_(carried);
    at::Tensor states = slots.index_select(0, backward ? slab.next : slab.previous).flatten(0, 1);
    const at::Tensor factors = backward ? transitions.flatten(0, 1).mT() : transitions.flatten(0, 1);
    const int64_t steps = std::ssize(slab.step_starts) - 1, heads = slots.size(1);
    for (int64_t i = 1; i < steps; ++i) {
      const int64_t step = backward ? steps - i : i;
      const int64_t earlier = slab.step_starts[step - 1] * heads, later = slab.step_starts[step] * heads;
      const int64_t count = slab.step_starts[step + 1] * heads - later, from = backward ? later : earlier;
      states.narrow(0, backward ? earlier : later, count)
          .baddbmm_(factors.narrow(0, from, count), states.narrow(0, from, count));
    }
    return states;
  }

  // Takes the result of scan(), and returns the states that leave some chunks.
  at::Tensor leaving(const at::Tensor& states, const at::Tensor& chunks, bool backward) const {
    const at::NoTF32Guard no_tf32;
    const at::Tensor factors = transitions.index_select(0, chunks).flatten(0, 1);
    const at::Tensor entering =
        states.unflatten(0, {slab.chunks(), -1}).index_select(0, chunks).flatten(0, 1);
    at::Tensor left = slots.index_select(0, chunks);
    left.flatten(0, 1).baddbmm_(backward ? factors.mT() : factors, entering);
    return left;
  }
};

// What both passes compute of a slab. A factor for each cell is a column, [tiles, cells, 1].
struct SlabTerms {
  SlabTerms(const DeltaOperands& operands, const DeltaHeads& heads, const DeltaSlab& slab,
            const at::Tensor& carried)
      : tiles(heads, slab), input(tiles.read_input(operands.input)), recurrence{slab} {
    scales = input.queries_keys.norm(2, -1, /*keepdim=*/true).square_().add_(kDeltaNormEpsilon).rsqrt_();
    input.queries_keys.mul_(scales);
    q = input.queries_keys[0];
    k = input.queries_keys[1];
    const at::Tensor gates = tiles.read_gates(operands.gates), sums = gates[0].cumsum(1).unsqueeze(2);
    beta = gates[1].unsqueeze(2);
    d = sums.sub(sums.mT()).exp_().tril_();
    e = sums.exp();
    f = d.select(1, -1).unsqueeze(2);
    p = q.bmm(k.mT()).mul_(d);
    kk = k.bmm(k.mT());
    t = inverted_unit_triangles(kk.mul(beta)).mul_(d);
    w = t.mul(beta.mul(e).mT()).bmm(k);
    n = t.mul(beta.mT()).bmm(input.values);  // so far without the state's part
    set_recurrence(heads.value_heads);
    states = recurrence.scan(carried, /*backward=*/false);
    n.baddbmm_(w, states, 1, -1);
  }

  void set_recurrence(int64_t heads) {
    const at::Tensor faded = k.mul(f).mT();
    recurrence.slots = k.new_empty({recurrence.slab.chunks() + 2, heads, k.size(2), n.size(2)});
    at::Tensor terms = recurrence.terms();
    at::bmm_out(terms, faded, n);
    const at::Tensor transitions = k.new_empty({k.size(0), k.size(2), k.size(2)}).baddbmm_(faded, w, 0, -1);
    transitions.diagonal(0, 1, 2).add_(e.select(1, -1));
    recurrence.transitions = transitions.unflatten(0, {-1, heads});
  }

  DeltaTiles tiles;
  DeltaTiles::Input input;
  ChunkRecurrence recurrence;
  at::Tensor scales, q, k, beta, d, e, f, p, kk, t, w, n, states;
};

// Token t's decay is a factor of e[i] for i >= t, of f[j] for j < t, and of D[i][j] for both. The arguments
// are the gradients of their logarithms. The first decay is in every e and nothing else, and each later
// gradient is found from the one before. `by_d` loses its diagonal first, which would only cancel.
at::Tensor decay_gradients(const at::Tensor& by_e, const at::Tensor& by_f, const at::Tensor& by_d) {
  const at::Tensor rows = by_d.tril_(-1).sum(2).add_(by_e.squeeze(2));
  const at::Tensor changes = by_d.sum(1).add_(by_f.squeeze(2)).sub_(rows).roll(1, 1);
  changes.slice(1, 0, 1).copy_(by_e.sum(1));
  return changes.cumsum(1);
}

// Does all of the backward pass that follows the recurrence. `d_n` is complete, and `d_states` has the
// gradient of the state after each tile.
void write_gradients(SlabTerms& c, at::Tensor d_o, at::Tensor d_n, at::Tensor d_states,
                     const DeltaOperands& gradients) {
  const at::Tensor by_whole_decay = c.states.mul(d_states).sum({1, 2}).unsqueeze(1).mul_(c.e.select(1, -1));
  const at::Tensor d_queries_keys = c.q.new_empty(c.input.queries_keys.sizes());
  at::Tensor d_q = d_queries_keys[0], d_k = d_queries_keys[1];
  at::bmm_out(d_k, c.n, std::exchange(d_states, {}).mT()).mul_(c.f);
  at::bmm_out(d_q, d_o, c.states.mT()).mul_(c.e);
  const at::Tensor by_f = row_dots(c.k, d_k), by_e = row_dots(c.q, d_q);
  by_e.select(1, -1).add_(by_whole_decay);

  const at::Tensor d_p = std::exchange(d_o, {}).bmm(c.n.mT()), by_d = c.p.mul_(d_p);
  d_q.baddbmm_(d_p.mul_(c.d), c.k);
  d_k.baddbmm_(d_p.mT(), c.q);

  // `minus_d_a` is minus the gradient of A, times D. `by_row` is what a key gets through its own row of A and
  // X, without the factor -beta.
  const at::Tensor d_x = c.t.mT().bmm(std::exchange(d_n, {}));
  const at::Tensor minus_d_a = d_x.bmm(c.n.mT()).mul_(c.d).tril_(-1);
  const at::Tensor by_row = d_x.bmm(std::exchange(c.states, {}).mT()).mul_(c.e);
  by_e.addcmul_(row_dots(c.k, by_row), c.beta, -1);
  by_row.baddbmm_(minus_d_a, c.k);
  const at::Tensor d_beta = row_dots(d_x, c.input.values).sub_(row_dots(c.k, by_row));
  d_k.addcmul_(by_row, c.beta, -1).baddbmm_(minus_d_a.mul_(c.beta).mT(), c.k, 1, -1);
  by_d.addcmul_(minus_d_a, c.kk, -1);

  c.tiles.write_gates(at::stack({decay_gradients(by_e, by_f, by_d), d_beta.squeeze(2)}), gradients.gates);
  const at::Tensor& units = c.input.queries_keys;
  d_queries_keys.addcmul_(units, row_dots(units, d_queries_keys), -1).mul_(c.scales);
  c.tiles.write_input({d_queries_keys, d_x.mul_(c.beta)}, gradients.input);
}

// Returns the state that goes on into the next slab, if one does.
at::Tensor slab_forward(const DeltaOperands& operands, const DeltaHeads& heads, const DeltaSlab& slab,
                        const at::Tensor& carried, const at::Tensor& final_states) {
  const SlabTerms c(operands, heads, slab, carried);
  const double scale = 1 / std::sqrt(heads.key_width);
  c.tiles.write_output(c.q.bmm(c.states).mul_(c.e).baddbmm_(c.p, c.n, scale, scale), operands.output);
  if (final_states.defined()) {
    const at::Tensor last = c.recurrence.leaving(c.states, slab.last_chunks, /*backward=*/false);
    final_states.narrow(0, slab.first_sequence, last.size(0))
        .copy_(last.slice(2, 0, heads.key_width).slice(3, 0, heads.value_width));
  }
  if (!slab.is_continued) return {};
  return c.recurrence.leaving(c.states, slab.last_chunks.slice(0, -1), /*backward=*/false);
}

// `carried_gradient` is the next slab's result. Returns the gradient of `carried`, if there is such a state.
at::Tensor slab_backward(const DeltaOperands& operands, const DeltaOperands& gradients,
                         const DeltaHeads& heads, const DeltaSlab& slab, const at::Tensor& carried,
                         const at::Tensor& carried_gradient) {
  SlabTerms c(operands, heads, slab, carried);
  at::Tensor d_o = c.tiles.read_output(gradients.output, 1 / std::sqrt(heads.key_width));
  at::Tensor d_n = c.p.mT().bmm(d_o), terms = c.recurrence.terms();
  at::bmm_out(terms, c.q.mul(c.e).mT(), d_o).baddbmm_(std::exchange(c.w, {}).mT(), d_n, 1, -1);
  at::Tensor d_states = c.recurrence.scan(carried_gradient, /*backward=*/true), d_carried;
  if (slab.continues)
    d_carried = c.recurrence.leaving(d_states, slab.first_chunks.slice(0, 0, 1), /*backward=*/true);
  terms = c.recurrence.slots = c.recurrence.transitions = at::Tensor();
  d_n.addcmul_(c.k.bmm(d_states), c.f);
  write_gradients(c, std::move(d_o), std::move(d_n), std::move(d_states), gradients);
  return d_carried;
}

}  // namespace

at::Tensor inverted_unit_triangles(at::Tensor matrices) {
  if (matrices.is_cpu() || !is_fused(Kernel::kDeltaRule)) return plain::inverted_unit_triangles(matrices);
  TORCH_INTERNAL_ASSERT(matrices.is_contiguous() && matrices.size(1) == kDeltaChunkRows);
  cuda::invert_unit_triangles(matrices.data_ptr<float>(), matrices.size(0));
  return matrices;
}

void ChunkedDeltaRule::forward(const DeltaOperands& operands, const at::Tensor& final_states) {
  const Tf32For16Bits tf32(operands.input);
  for (size_t i = 0; i < slabs_.size(); ++i)
    carried_[i + 1] = slab_forward(operands, heads_, slabs_[i], carried_[i], final_states);
}

void ChunkedDeltaRule::backward(const DeltaOperands& operands, const DeltaOperands& gradients) const {
  const Tf32For16Bits tf32(operands.input);
  at::Tensor carried_gradient;
  for (size_t i = slabs_.size(); i-- > 0;)
    carried_gradient = slab_backward(operands, gradients, heads_, slabs_[i], carried_[i], carried_gradient);
}

}  // namespace strain::ops
