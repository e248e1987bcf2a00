#include "trainer/ops/tiled_attention.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tanh_backward.h>
#include <ATen/ops/unfold_backward.h>

#include <algorithm>
#include <cmath>

#include "trainer/ops/plain.h"

namespace strain::ops {
namespace {

// Tensor cores want the rows of the scores to be a multiple of this.
constexpr int64_t kAlignedKeys = 8;

// A tile's queries and keys can be this much further apart than those of one sequence.
constexpr int64_t kBiasMargin = kAttentionTileRows + kAlignedKeys;

int64_t aligned_keys(int64_t count) { return (count + kAlignedKeys - 1) / kAlignedKeys * kAlignedKeys; }

// Computes out = scale x a b, or adds that to `out`, for a batch of matrices. `out` may be fp32 for 16-bit
// operands on a GPU.
at::Tensor multiply_batch(at::Tensor out, const at::Tensor& a, const at::Tensor& b, double scale,
                          bool adds = false) {
  const double beta = adds ? 1 : 0;
  return out.scalar_type() == a.scalar_type() ? at::baddbmm_out(out, out, a, b, beta, scale)
                                              : at::baddbmm_out(out, out, a, b, at::kFloat, beta, scale);
}

// A range of the packed queries, and a range of the packed keys that holds all that they see. A tile may span
// several sequences, so that short ones do not each cost their own kernels.
struct QueryTile {
  int64_t first, end, first_key, end_key;
};

// All tensors of a tile have the key heads as their batch, and a row for each query of each head in the
// group.
class TiledAttention {
 public:
  TiledAttention(const Heads& in, const AttentionShape& shape)
      : in_(in),
        shape_(shape),
        wide_(at::toOpMathType(in.queries.scalar_type())),
        operand_(in.queries.is_cpu() ? wide_ : in.queries.scalar_type()),
        keys_(by_key_head(in.keys)),
        values_(by_key_head(in.values)),
        key_rows_(at::arange(keys_.size(1), keys_.options().dtype(at::kLong))) {
    divide_queries();
    if (in.bias.defined())
      bias_ = at::constant_pad_nd(in.bias.detach().to(wide_), {kBiasMargin, kBiasMargin});
    // Both passes start from the same seed and draw in the same order, so they get the same masks.
    plain::seed(shape.dropout, in.queries.device());
  }

  Attended forward() const {
    const at::Tensor out = in_.queries.new_empty(in_.queries.sizes());
    const at::Tensor log_sums = out.new_empty({out.size(1), out.size(0)}, wide_);
    for (const QueryTile& tile : tiles_) {
      at::Tensor p = squashed_scores(read(in_.queries, tile), tile);
      if (shape_.soft_cap != 0) p.mul_(shape_.soft_cap);
      const at::Tensor highest = hide(p, tile).amax(2);
      p = p.softmax(2);
      // The largest probability is exp(highest - log-sum-exp). ATen's logsumexp would take more passes.
      write(highest.sub(p.amax(2).log_()).unsqueeze(2), tile, log_sums.t().unsqueeze(2));
      if (shape_.dropout.rate > 0) p.mul_(draw_kept(p));
      write(product(p.to(operand_), seen(values_, tile), shape_.dropout.kept_scale(), operand_), tile, out);
    }
    return {out, log_sums};
  }

  Heads backward(const Attended& result, const at::Tensor& dout) const {
    const at::Tensor dq = in_.queries.new_empty(in_.queries.sizes());
    const at::Tensor dk = keys_.new_zeros(keys_.sizes(), wide_), dv = keys_.new_zeros(keys_.sizes(), wide_);
    const at::Tensor dbias = bias_.defined() ? bias_.new_zeros(bias_.sizes()) : at::Tensor();
    const float kept_scale = shape_.dropout.kept_scale();
    for (const QueryTile& tile : tiles_) {
      const at::Tensor q = read(in_.queries, tile), d_o = read(dout, tile);
      const at::Tensor log_sums = rows_in(result.log_sums.t().unsqueeze(2), tile).flatten(1, 2);
      const at::Tensor squashed = squashed_scores(q, tile);
      const at::Tensor p =
          shape_.soft_cap != 0 ? log_sums.neg().add(squashed, shape_.soft_cap) : squashed.sub_(log_sums);
      hide(p, tile).exp_();

      at::Tensor ds = product(d_o, seen(values_, tile).mT(), kept_scale, wide_);
      const at::Tensor kept = shape_.dropout.rate > 0 ? draw_kept(p) : at::Tensor();
      if (kept.defined()) ds.mul_(kept);
      ds.sub_(d_o.to(wide_).mul(read(result.out, tile)).sum(2, /*keepdim=*/true)).mul_(p);
      if (shape_.soft_cap != 0) at::tanh_backward_out(ds, ds, squashed);
      if (dbias.defined()) add_along_diagonals(ds, tile, dbias);
      if (kept.defined()) p.mul_(kept);

      multiply_batch(seen(dv, tile), p.to(operand_).mT(), d_o, kept_scale, /*adds=*/true);
      ds = ds.to(operand_);
      multiply_batch(seen(dk, tile), ds.mT(), q, shape_.scale, /*adds=*/true);
      write(product(ds, seen(keys_, tile), shape_.scale, operand_), tile, dq);
    }
    const auto by_row = [&](const at::Tensor& sums) {
      return sums.narrow(1, 0, in_.keys.size(0)).transpose(0, 1).to(in_.keys.scalar_type());
    };
    return {dq, by_row(dk), by_row(dv), dbias.defined() ? dbias.slice(1, kBiasMargin, -kBiasMargin) : dbias};
  }

 private:
  // Returns [key heads, rows, head width], with rows of zeros up to an aligned number.
  at::Tensor by_key_head(const at::Tensor& rows) const {
    at::Tensor heads = rows.new_zeros({rows.size(1), aligned_keys(rows.size(0)), rows.size(2)}, operand_);
    heads.narrow(1, 0, rows.size(0)).copy_(rows.transpose(0, 1));
    return heads;
  }

  // Finds the keys that each query sees, and makes the tiles.
  void divide_queries() {
    const Sequences &queries = *shape_.queries, &keys = *shape_.keys;
    // Self-attention never reaches this limit. It is for generation, where each query has keys of its own.
    const int64_t most_scores =
        kAttentionTileRows * (2 * (keys.longest() + kAlignedKeys) + kAttentionTileRows);
    std::vector<int64_t> visible(2 * queries.rows());
    for (int64_t sequence = 0; sequence < queries.count(); ++sequence) {
      const int64_t start = keys.starts()[sequence], end = keys.starts()[sequence + 1];
      const int64_t end_row = queries.starts()[sequence + 1],
                    reach = shape_.window > 0 ? shape_.window : keys.rows() + queries.rows();
      for (int64_t row = queries.starts()[sequence]; row < end_row; ++row) {
        const int64_t own_key = end - (end_row - row), first_key = std::max(start, own_key - reach + 1);
        visible[2 * row] = first_key;
        visible[2 * row + 1] = std::min(end, own_key + (shape_.causal ? 1 : reach));
        const int64_t end_key = aligned_keys(visible[2 * row + 1]);
        if (tiles_.empty() || row - tiles_.back().first == kAttentionTileRows ||
            (row + 1 - tiles_.back().first) * (end_key - tiles_.back().first_key) > most_scores) {
          tiles_.push_back({.first = row, .first_key = first_key / kAlignedKeys * kAlignedKeys});
        }
        tiles_.back().end = row + 1;
        tiles_.back().end_key = end_key;
      }
    }
    visible_ = upload(visible, in_.queries.device()).view({-1, 2});
  }

  // Takes [rows, heads, width], and returns the tile's part as a view of [key heads, group, rows, width].
  at::Tensor rows_in(const at::Tensor& all, const QueryTile& tile) const {
    return all.slice(0, tile.first, tile.end).transpose(0, 1).unflatten(0, {-1, shape_.group});
  }

  at::Tensor read(const at::Tensor& all, const QueryTile& tile) const {
    return rows_in(all, tile).contiguous().flatten(1, 2).to(operand_);
  }

  void write(const at::Tensor& part, const QueryTile& tile, const at::Tensor& all) const {
    rows_in(all, tile).copy_(part.unflatten(1, {shape_.group, -1}));
  }

  static at::Tensor seen(const at::Tensor& heads, const QueryTile& tile) {
    return heads.slice(1, tile.first_key, tile.end_key);
  }

  static at::Tensor product(const at::Tensor& a, const at::Tensor& b, double scale, at::ScalarType type) {
    return multiply_batch(a.new_empty({a.size(0), a.size(1), b.size(2)}, type), a, b, scale);
  }

  // Returns the part of a bias table that a tile reads. Each query's row of the bias is a window of it, one
  // place further left than the row before.
  static at::Tensor distances_in(const at::Tensor& table, const QueryTile& tile) {
    const int64_t centre = table.size(1) / 2;
    return table.slice(1, centre + tile.first_key - (tile.end - 1), centre + tile.end_key - tile.first);
  }

  at::Tensor with_bias(const at::Tensor& scores, const QueryTile& tile) const {
    if (!bias_.defined()) return scores;
    const at::Tensor rows = distances_in(bias_, tile).unfold(1, scores.size(2), 1).flip(1);
    scores.view(rows.sizes()).add_(rows);
    return scores;
  }

  static void add_along_diagonals(const at::Tensor& ds, const QueryTile& tile, const at::Tensor& dbias) {
    const at::Tensor sums = distances_in(dbias, tile), rows = ds.view({dbias.size(0), -1, ds.size(2)});
    sums.add_(at::unfold_backward(rows.flip(1), sums.sizes(), 1, ds.size(2), 1));
  }

  // Returns the scaled scores with their bias. With a soft cap, it returns the tanh that the cap multiplies.
  at::Tensor squashed_scores(const at::Tensor& q, const QueryTile& tile) const {
    const at::Tensor keys = seen(keys_, tile).mT();
    if (shape_.soft_cap == 0) return with_bias(product(q, keys, shape_.scale, wide_), tile);
    return product(q, keys, double{shape_.scale} / shape_.soft_cap, wide_).tanh_();
  }

  // Sets the scores of the keys that their query does not see to minus infinity.
  at::Tensor hide(const at::Tensor& scores, const QueryTile& tile) const {
    const at::Tensor keys = key_rows_.slice(0, tile.first_key, tile.end_key);
    const std::vector<at::Tensor> bounds = visible_.slice(0, tile.first, tile.end).chunk(2, 1);
    scores.unflatten(1, {shape_.group, -1})
        .masked_fill_(keys.lt(bounds[0]).logical_or_(keys.ge(bounds[1])), -INFINITY);
    return scores;
  }

  at::Tensor draw_kept(const at::Tensor& probabilities) const {
    return probabilities.new_empty(probabilities.sizes(), at::kBool)
        .bernoulli_(1 - double{shape_.dropout.rate});
  }

  const Heads& in_;
  const AttentionShape& shape_;
  at::ScalarType wide_;     // the type of the scores and of sums
  at::ScalarType operand_;  // the type in which GEMMs read; the CPU has none from 16 bits to fp32
  at::Tensor keys_, values_;
  at::Tensor bias_;      // the table with kBiasMargin zeros at each end, or undefined
  at::Tensor key_rows_;  // 0, 1, 2 and so on
  at::Tensor visible_;   // [rows, 2]: each query's first key, and the one after its last
  std::vector<QueryTile> tiles_;
};

}  // namespace

Attended tiled_attention(const Heads& in, const AttentionShape& shape) {
  return TiledAttention(in, shape).forward();
}

Heads tiled_attention_backward(const Heads& in, const AttentionShape& shape, const Attended& result,
                               const at::Tensor& dout) {
  return TiledAttention(in, shape).backward(result, dout);
}

}  // namespace strain::ops
