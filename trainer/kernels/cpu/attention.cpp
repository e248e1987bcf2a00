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
      const Keys keys = keys_of(at);
      const Panel p_seen = keys.columns(p);
      read(attention_.queries, at, q);
      multiply<kPaired>({at.rows, keys.count(), width_, as_left<kPaired>(q, at.rows, width_, q),
                         keys.columns(k_t), p_seen});
      for (int64_t row = 0; row < at.rows; ++row)
        forward_row(at.head, at.first + row - first_query_, keys, p[row]);
      multiply<kPaired>({at.rows, width_, keys.count(),
                         as_left<kPaired>(p_seen, at.rows, keys.count(), p_seen), keys.depth(v), o});
      write(o, at, 1, out);
    }
  }

  void backward(HeadRows dout, const AttentionGradients& gradients) const {
    const Shape tile{kTileRows, width_}, scores{kTileRows, keys_}, all{keys_, width_}, all_t{width_, keys_};
    const auto [k_t, v_t, k, dk, dv, q, d_o, dq, p, ds, spare] =
        scratch_panels({all_t, all_t, all, all, all, tile, tile, tile, scores, scores, {2, keys_}});
    read_transposed(attention_.keys, k_t);
    read_transposed(attention_.values, v_t);
    read(attention_.keys, whole(), k);
    as_right<kPaired>(k, keys_, width_, k);
    std::fill(dk[0], dk[keys_], 0.0F);
    std::fill(dv[0], dv[keys_], 0.0F);
    for (Tile at = first_tile(); at.rows > 0; at = tile_after(at)) {
      const Keys keys = keys_of(at);
      const int64_t rows = at.rows, count = keys.count();
      const Panel p_seen = keys.columns(p), ds_seen = keys.columns(ds);
      read(attention_.queries, at, q);
      read(dout, at, d_o);
      multiply<kPaired>(
          {rows, count, width_, as_left<kPaired>(q, rows, width_, dq), keys.columns(k_t), p_seen});
      multiply<kPaired>(
          {rows, count, width_, as_left<kPaired>(d_o, rows, width_, dq), keys.columns(v_t), ds_seen});
      for (int64_t row = 0; row < rows; ++row)
        backward_row(at.head, at.first + row - first_query_, keys, p[row], ds[row], spare, gradients);
      multiply<kPaired>({count, width_, rows, as_left_transposed<kPaired>(p_seen, rows, count, p_seen),
                         as_right<kPaired>(d_o, rows, width_, d_o), keys.rows(dv), true});
      multiply<kPaired>({count, width_, rows, as_left_transposed<kPaired>(ds_seen, rows, count, p_seen),
                         as_right<kPaired>(q, rows, width_, q), keys.rows(dk), true});
      multiply<kPaired>(
          {rows, width_, count, as_left<kPaired>(ds_seen, rows, count, ds_seen), keys.depth(k), dq});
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

  // A range of the sequence's keys. Each function returns a panel's part from the first of them on.
  struct Keys {
    int64_t first, end;

    int64_t count() const { return end - first; }
    Panel columns(Panel panel) const { return {panel.data + first, panel.stride}; }
    Panel rows(Panel panel) const { return {panel[first], panel.stride}; }
    Panel depth(Panel right) const { return {right[kPaired ? first / 2 : first], right.stride}; }
  };

  // What the softmax's numerators are multiplied by, and the probability that is left to the sink.
  struct Softmax {
    float reciprocal, sunk;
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

  Keys visible_keys(int64_t query) const {
    const int64_t position = position_of(query), window = attention_.window;
    if (window == 0) return {0, attention_.causal ? position + 1 : keys_};
    return {std::max<int64_t>(position - window + 1, 0),
            attention_.causal ? position + 1 : std::min(position + window, keys_)};
  }

  // Returns the keys that any of the tile's queries sees, and enough earlier ones to start at a whole vector.
  Keys keys_of(Tile tile) const {
    const int64_t query = tile.first - first_query_;
    return {visible_keys(query).first / kMaxLanes * kMaxLanes, visible_keys(query + tile.rows - 1).end};
  }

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

  // With a soft cap, replaces each score with the tanh that the cap multiplies.
  HWY_INLINE void squash(Keys keys, float* scores) const {
    if (attention_.soft_cap == 0) return;
    const Vector scale = splat(attention_.scale / attention_.soft_cap);
    for (int64_t key = keys.first; key < keys.end; key += lanes())
      store(tanh_of(hn::Mul(load(scores + key), scale)), scores + key);
  }

  // Replaces the squashed scores of `keys` with the softmax's numerators, which are zero for masked keys.
  HWY_INLINE Softmax exponentiate(int64_t head, int64_t query, Keys keys, float* scores) const {
    const Keys visible = visible_keys(query);
    std::fill(scores + keys.first, scores + visible.first, kMinusInfinity);
    const float* bias = attention_.bias == nullptr ? nullptr : attention_.bias + bias_start(head, query);
    const Vector scale = splat(attention_.soft_cap == 0 ? attention_.scale : attention_.soft_cap);
    const Vector sink = splat(attention_.sinks == nullptr ? kMinusInfinity : attention_.sinks[head]);
    Vector highest = sink;
    for_each_part(keys.first, visible.end, [&](Part part) STRAIN_LOOP {
      Vector score = hn::Mul(load(scores + part.first), scale);
      if (bias != nullptr) score = hn::Add(score, load(bias, part));
      score = within(part, score, kMinusInfinity);
      store(score, scores + part.first);
      highest = hn::Max(highest, score);
    });
    const Vector peak = splat(max_of(highest));
    Vector sum = zeros();
    int64_t key = keys.first;
    for (; key < visible.end; key += lanes()) {
      const Vector power = exp_or_zero(hn::Sub(load(scores + key), peak));
      store(power, scores + key);
      sum = hn::Add(sum, power);
    }
    for (; key < keys.end; key += lanes()) store(zeros(), scores + key);
    const float sunk = attention_.sinks == nullptr ? 0 : hn::GetLane(exp_or_zero(hn::Sub(sink, peak)));
    const float reciprocal = 1 / (sum_of(sum) + sunk);
    return {reciprocal, sunk * reciprocal};
  }

  // Replaces one query's scores with its attention probabilities after dropout.
  void forward_row(int64_t head, int64_t query, Keys keys, float* scores) const {
    squash(keys, scores);
    const Vector scale = splat(exponentiate(head, query, keys, scores).reciprocal);
    const RowDropout drop(attention_.dropout, first_query_ + query, attention_.first_head + head);
    for (int64_t key = keys.first; key < keys.end; key += lanes()) {
      store(drop(hn::Mul(load(scores + key), scale), key), scores + key);
    }
  }

  // Recomputes the probabilities as forward_row() does, and turns `gradient` from the gradient of those
  // probabilities into the gradient of the scaled scores.
  void backward_row(int64_t head, int64_t query, Keys keys, float* scores, float* gradient, Panel spare,
                    const AttentionGradients& gradients) const {
    float *undropped = spare[0], *cap_derivative = spare[1];
    const bool capped = attention_.soft_cap != 0;
    squash(keys, scores);
    for (int64_t key = keys.first; capped && key < keys.end; key += lanes())
      store(hn::NegMulAdd(load(scores + key), load(scores + key), splat(1)), cap_derivative + key);

    const Softmax softmax = exponentiate(head, query, keys, scores);
    const RowDropout drop(attention_.dropout, first_query_ + query, attention_.first_head + head);
    Vector sum = zeros();
    for (int64_t key = keys.first; key < keys.end; key += lanes()) {
      const Vector probability = hn::Mul(load(scores + key), splat(softmax.reciprocal));
      const Vector kept = drop(probability, key);
      const Vector weighted = hn::Mul(kept, load(gradient + key));
      store(probability, undropped + key);
      store(kept, scores + key);
      store(weighted, gradient + key);
      sum = hn::Add(sum, weighted);
    }
    const float mean = sum_of(sum);
    for (int64_t key = keys.first; key < keys.end; key += lanes()) {
      const Vector change = hn::NegMulAdd(load(undropped + key), splat(mean), load(gradient + key));
      store(capped ? hn::Mul(change, load(cap_derivative + key)) : change, gradient + key);
    }

    const int64_t table = sequence_ * attention_.heads + head;
    if (gradients.sinks != nullptr) gradients.sinks[table] -= softmax.sunk * mean;
    if (gradients.bias == nullptr) return;
    float* dbias = gradients.bias + bias_start(table, query);
    for_each_part(keys.first, visible_keys(query).end, [&](Part part) STRAIN_LOOP {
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
