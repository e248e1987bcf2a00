#include "trainer/kernels/cpu/attention.h"

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

constexpr int64_t kTileRows = 48;

// The work of one task: a single key/value head of one sequence, and all the query heads that share it. No
// other task writes this head's dk and dv, so accumulating them needs no locks.
template <class T, bool kPaired>
class HeadGroup {
 public:
  HeadGroup(const Attention& attention, int64_t task)
      : attention_(attention),
        sequence_(task / attention.key_heads),
        key_head_(task % attention.key_heads),
        query_heads_(attention.heads / attention.key_heads),
        width_(attention.head_width),
        first_query_(attention.query_starts[sequence_]),
        queries_(attention.query_starts[sequence_ + 1] - first_query_),
        first_key_(attention.key_starts[sequence_]),
        keys_(attention.key_lengths.empty() ? attention.key_starts[sequence_ + 1] - first_key_
                                            : attention.key_lengths[sequence_]) {}

  void forward(HeadRows out) const {
    const Shape tile{kTileRows, width_};
    const auto [k_t, v, q, p, o] =
        scratch_panels({{width_, keys_}, {keys_, width_}, tile, {kTileRows, keys_}, tile});
    read_transposed(attention_.keys, k_t);
    read(attention_.values, whole(), v);
    as_right<kPaired>(v, keys_, width_, v);
    for (Tile at = first_tile(); at.rows > 0; at = tile_after(at)) {
      const int64_t keys = visible_keys(at.first + at.rows - 1 - first_query_);
      read(attention_.queries, at, q);
      multiply<kPaired>({at.rows, keys, width_, as_left<kPaired>(q, at.rows, width_, q), k_t, p});
      for (int64_t row = 0; row < at.rows; ++row)
        forward_row(at.head, at.first + row - first_query_, keys, p[row]);
      multiply<kPaired>({at.rows, width_, keys, as_left<kPaired>(p, at.rows, keys, p), v, o});
      write(o, at, 1, out);
    }
  }

  void backward(HeadRows dout, const AttentionGradients& gradients) const {
    const Shape tile{kTileRows, width_}, scores{kTileRows, keys_}, all{keys_, width_}, all_t{width_, keys_};
    const auto [k_t, v_t, k, dk, dv, q, d_o, dq, p, ds, spare] =
        scratch_panels({all_t, all_t, all, all, all, tile, tile, tile, scores, scores, {1, keys_}});
    read_transposed(attention_.keys, k_t);
    read_transposed(attention_.values, v_t);
    read(attention_.keys, whole(), k);
    as_right<kPaired>(k, keys_, width_, k);
    std::fill(dk[0], dk[keys_], 0.0F);
    std::fill(dv[0], dv[keys_], 0.0F);
    for (Tile at = first_tile(); at.rows > 0; at = tile_after(at)) {
      const int64_t rows = at.rows, keys = visible_keys(at.first + rows - 1 - first_query_);
      read(attention_.queries, at, q);
      read(dout, at, d_o);
      multiply<kPaired>({rows, keys, width_, as_left<kPaired>(q, rows, width_, dq), k_t, p});
      multiply<kPaired>({rows, keys, width_, as_left<kPaired>(d_o, rows, width_, dq), v_t, ds});
      for (int64_t row = 0; row < rows; ++row) {
        backward_row(at.head, at.first + row - first_query_, keys, p[row], ds[row], spare[0], gradients.bias);
      }
      multiply<kPaired>({keys, width_, rows, as_left_transposed<kPaired>(p, rows, keys, p),
                         as_right<kPaired>(d_o, rows, width_, d_o), dv, true});
      multiply<kPaired>({keys, width_, rows, as_left_transposed<kPaired>(ds, rows, keys, p),
                         as_right<kPaired>(q, rows, width_, q), dk, true});
      multiply<kPaired>({rows, width_, keys, as_left<kPaired>(ds, rows, keys, ds), k, dq});
      write(dq, at, attention_.scale, gradients.queries);
    }
    write(dk, whole(), attention_.scale, gradients.keys);
    write(dv, whole(), 1, gradients.values);
  }

 private:
  // A range of rows in one head.
  struct Tile {
    int64_t head, first, rows;
  };

  Tile whole() const { return {key_head_, first_key_, keys_}; }
  Tile first_tile() const { return {key_head_ * query_heads_, first_query_, std::min(kTileRows, queries_)}; }

  // Returns the next tile, moving to the next query head when needed. After the last tile, `rows` is 0.
  Tile tile_after(Tile at) const {
    const int64_t left = first_query_ + queries_ - at.first - at.rows;
    if (left > 0) return {at.head, at.first + at.rows, std::min(kTileRows, left)};
    return {at.head + 1, first_query_, (at.head + 1) % query_heads_ == 0 ? 0 : first_tile().rows};
  }

  int64_t position_of(int64_t query) const { return query + keys_ - queries_; }
  int64_t visible_keys(int64_t query) const { return attention_.causal ? position_of(query) + 1 : keys_; }

  // Returns the index of the bias entry for this query and key 0, in row `table` of the bias or its gradient.
  int64_t bias_start(int64_t table, int64_t query) const {
    return table * (2 * attention_.bias_radius + 1) + attention_.bias_radius - position_of(query);
  }

  T* row_of(HeadRows rows, Tile tile, int64_t row) const {
    return static_cast<T*>(rows.data) + (tile.first + row) * rows.stride + tile.head * width_;
  }

  void read(HeadRows from, Tile tile, Panel to) const {
    read_panel(row_of(from, tile, 0), from.stride, {tile.rows, width_}, to);
  }

  // Reads all of the head's keys or values, transposed and ready to be the right operand of a GEMM.
  void read_transposed(HeadRows from, Panel to) const {
    read_panel_transposed(row_of(from, whole(), 0), from.stride, {keys_, width_}, to);
    as_right<kPaired>(to, width_, keys_, to);
  }

  void write(Panel from, Tile tile, float scale, HeadRows to) const {
    for (int64_t row = 0; row < tile.rows; ++row) {
      T* out = row_of(to, tile, row);
      for_each_part(0, width_, [&](Part part) STRAIN_LOOP {
        store(hn::Mul(load(from[row] + part.first), splat(scale)), out, part);
      });
    }
  }

  // Replaces the first `keys` scores with the softmax's numerators, which are zero for masked keys, and
  // returns the reciprocal of their sum.
  HWY_INLINE float exponentiate(int64_t head, int64_t query, int64_t keys, float* scores) const {
    const int64_t visible = visible_keys(query);
    if (attention_.window > 0)
      std::fill_n(scores, std::max<int64_t>(visible - attention_.window, 0), kMinusInfinity);
    const float* bias = attention_.bias == nullptr ? nullptr : attention_.bias + bias_start(head, query);
    const Vector scale = splat(attention_.scale);
    Vector highest = splat(kMinusInfinity);
    for_each_part(0, visible, [&](Part part) STRAIN_LOOP {
      Vector score = hn::Mul(load(scores + part.first), scale);
      if (bias != nullptr) score = hn::Add(score, load(bias, part));
      score = within(part, score, kMinusInfinity);
      store(score, scores + part.first);
      highest = hn::Max(highest, score);
    });
    const Vector peak = splat(max_of(highest));
    Vector sum = zeros();
    int64_t key = 0;
    for (; key < visible; key += lanes()) {
      const Vector power = exp_or_zero(hn::Sub(load(scores + key), peak));
      store(power, scores + key);
      sum = hn::Add(sum, power);
    }
    for (; key < keys; key += lanes()) store(zeros(), scores + key);
    return 1 / sum_of(sum);
  }

  // Replaces one query's scores with its attention probabilities after dropout.
  void forward_row(int64_t head, int64_t query, int64_t keys, float* scores) const {
    const Vector scale = splat(exponentiate(head, query, keys, scores));
    const RowDropout drop(attention_.dropout, first_query_ + query, head);
    for (int64_t key = 0; key < keys; key += lanes()) {
      store(drop(hn::Mul(load(scores + key), scale), key), scores + key);
    }
  }

  // Recomputes the probabilities as forward_row() does, and turns `gradient` from the gradient of those
  // probabilities into the gradient of the scores.
  void backward_row(int64_t head, int64_t query, int64_t keys, float* scores, float* gradient,
                    float* undropped, float* bias_gradients) const {
    const Vector scale = splat(exponentiate(head, query, keys, scores));
    const RowDropout drop(attention_.dropout, first_query_ + query, head);
    Vector sum = zeros();
    for (int64_t key = 0; key < keys; key += lanes()) {
      const Vector probability = hn::Mul(load(scores + key), scale);
      const Vector kept = drop(probability, key);
      const Vector weighted = hn::Mul(kept, load(gradient + key));
      store(probability, undropped + key);
      store(kept, scores + key);
      store(weighted, gradient + key);
      sum = hn::Add(sum, weighted);
    }
    const Vector mean = splat(sum_of(sum));
    for (int64_t key = 0; key < keys; key += lanes()) {
      store(hn::NegMulAdd(load(undropped + key), mean, load(gradient + key)), gradient + key);
    }
    if (bias_gradients == nullptr) return;
    float* dbias = bias_gradients + bias_start(sequence_ * attention_.heads + head, query);
    for_each_part(0, visible_keys(query), [&](Part part) STRAIN_LOOP {
      store(hn::Add(load(dbias, part), load(gradient + part.first)), dbias, part);
    });
  }

  const Attention& attention_;
  int64_t sequence_, key_head_, query_heads_, width_;
  int64_t first_query_, queries_, first_key_, keys_;
};

template <class Use>
void with_group(const Attention& attention, int64_t task, Use use) {
  if (attention.dtype == DType::kBf16 && has_bf16_products())
    return use(HeadGroup<Bf16, kCanPair>(attention, task));
  with_type(attention.dtype, [&]<class T>(T) { use(HeadGroup<T, false>(attention, task)); });
}

void attend_group(const Attention& attention, HeadRows out, int64_t task) {
  with_group(attention, task, [&](const auto& group) { group.forward(out); });
}

void attend_group_backward(const Attention& attention, HeadRows dout, const AttentionGradients& gradients,
                           int64_t task) {
  with_group(attention, task, [&](const auto& group) { group.backward(dout, gradients); });
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {
namespace {

int64_t task_count(const Attention& attention) {
  return (std::ssize(attention.query_starts) - 1) * attention.key_heads;
}

}  // namespace

HWY_EXPORT(attend_group);
HWY_EXPORT(attend_group_backward);

void attend(const Attention& attention, HeadRows out) {
  for_each_chunk(task_count(attention), 1, [&](const Chunk& task) {
    HWY_DYNAMIC_DISPATCH(attend_group)(attention, out, task.index);
  });
}

void attend_backward(const Attention& attention, HeadRows dout, const AttentionGradients& gradients) {
  for_each_chunk(task_count(attention), 1, [&](const Chunk& task) {
    HWY_DYNAMIC_DISPATCH(attend_group_backward)(attention, dout, gradients, task.index);
  });
}

}  // namespace strain::cpu
#endif
