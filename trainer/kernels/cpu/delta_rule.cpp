#include "trainer/kernels/cpu/delta_rule.h"

#include <tuple>

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/delta_rule.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/delta_chunk-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// A block of a matrix of any type, from its element `first` on.
struct Block {
  DType dtype;
  int64_t first, stride;
  Shape shape;
};

void read_block(const void* matrix, const Block& block, Panel to) {
  with_type(block.dtype, [&]<class T>(T) HWY_ATTR {
    read_panel(static_cast<const T*>(matrix) + block.first, block.stride, block.shape, to);
  });
}

void write_block(Panel from, float factor, void* matrix, const Block& block) {
  with_type(block.dtype, [&]<class T>(T) HWY_ATTR {
    for (int64_t row = 0; row < block.shape.rows; ++row) {
      T* to = static_cast<T*>(matrix) + block.first + row * block.stride;
      for_each_part(0, block.shape.columns, [&](Part part) STRAIN_LOOP {
        store(hn::Mul(load(from[row] + part.first), splat(factor)), to, part);
      });
    }
  });
}

HWY_INLINE void clear(Panel panel, int64_t rows) { std::fill_n(panel.data, rows * panel.stride, 0.0F); }
HWY_INLINE float query_scale(const DeltaHeads& heads) {
  return 1 / std::sqrt(static_cast<float>(heads.key_width));
}

// One head of the keys in one sequence, with its group of value heads. `member` counts within that group.
class DeltaTask {
 public:
  DeltaTask(const DeltaRule& rule, int64_t task)
      : rule_(rule),
        heads_(rule.heads),
        sequence_(task / heads_.key_heads),
        key_head_(task % heads_.key_heads),
        begin_(rule.starts[sequence_]),
        end_(rule.starts[sequence_ + 1]),
        chunk_{heads_.key_width, heads_.value_width} {
    const int64_t keys = heads_.key_width, values = heads_.value_width;
    const Shape key_rows{kChunkRows, keys}, value_rows{kChunkRows, values}, square{kChunkRows, kChunkRows};
    DeltaChunk& c = chunk_;
    std::tie(c.q, c.k, c.v, c.x, c.k_t, c.qk, c.kk, c.d, c.t, c.p, states_, new_values_) =
        std::tuple_cat(scratch_panels({key_rows,
                                       key_rows,
                                       value_rows,
                                       value_rows,
                                       {keys, kChunkRows},
                                       square,
                                       square,
                                       square,
                                       square,
                                       square,
                                       {heads_.group() * keys, values},
                                       value_rows}));
  }

  void forward(void* output, float* final_states) {
    clear(states_, heads_.group() * heads_.key_width);
    for (int64_t first = begin_; first < end_; first += kChunkRows) {
      if (rule_.saved_states != nullptr && first > begin_ && (first - begin_) % kDeltaSegmentRows == 0)
        write_block(states_, 1, rule_.saved_states, saved_states_at(first));
      read_keys(first, /*with_queries=*/true);
      for (int64_t member = 0; member < heads_.group(); ++member) {
        read_values(member);
        chunk_.find_new_values(state(states_, member), new_values_);
        chunk_.find_output(state(states_, member), new_values_, chunk_.v);
        write_block(chunk_.v, query_scale(heads_), output, outputs(member));
        chunk_.advance(state(states_, member), new_values_);
      }
    }
    if (final_states != nullptr) write_block(states_, 1, final_states, states_in_slot(sequence_));
  }

  void backward(const DeltaRuleGradients& gradients) {
    const int64_t keys = heads_.key_width, values = heads_.value_width;
    const int64_t slots = heads_.group() * kDeltaSegmentRows / kChunkRows;
    const Shape key_rows{kChunkRows, keys}, value_rows{kChunkRows, values}, square{kChunkRows, kChunkRows};
    DeltaChunkGradients g{};
    Panel d_states{};
    // The number of panels differs from the constructor's, so these are in other memory.
    std::tie(g.d_q, g.d_k, g.term, g.d_o, g.d_n, g.d_v, g.d_p, g.d_a, g.n_t, g.d_state_t, d_states,
             past_states_, past_values_) = std::tuple_cat(scratch_panels({key_rows,
                                                                          key_rows,
                                                                          key_rows,
                                                                          value_rows,
                                                                          value_rows,
                                                                          value_rows,
                                                                          square,
                                                                          square,
                                                                          {values, kChunkRows},
                                                                          {values, keys},
                                                                          {heads_.group() * keys, values},
                                                                          {slots * values, keys},
                                                                          {slots * kChunkRows, values}}));
    clear(d_states, heads_.group() * keys);
    for (int64_t index = chunk_count(end_ - begin_, kChunkRows) - 1, start = end_; index >= 0; --index) {
      const int64_t first = begin_ + index * kChunkRows;
      if (first < start) recompute(start = first - (first - begin_) % kDeltaSegmentRows, first);
      chunk_backward(first, gradients, g, d_states);
    }
  }

 private:
  int64_t value_head(int64_t member) const { return key_head_ * heads_.group() + member; }
  int64_t gates_at(int64_t member) const { return 2 * first_ * heads_.value_heads + value_head(member); }
  Panel state(Panel all, int64_t member) const { return {all[member * heads_.key_width], all.stride}; }

  Block inputs(int64_t column, int64_t width) const {
    return {
        rule_.dtype, first_ * heads_.input_columns() + column, heads_.input_columns(), {chunk_.rows, width}};
  }
  Block queries() const { return inputs(key_head_ * heads_.key_width, heads_.key_width); }
  Block keys() const { return inputs(heads_.key_columns() + key_head_ * heads_.key_width, heads_.key_width); }
  Block values(int64_t member) const {
    return inputs(2 * heads_.key_columns() + value_head(member) * heads_.value_width, heads_.value_width);
  }
  Block outputs(int64_t member) const {
    return {rule_.dtype,
            first_ * heads_.value_columns() + value_head(member) * heads_.value_width,
            heads_.value_columns(),
            {chunk_.rows, heads_.value_width}};
  }
  Block states_in_slot(int64_t slot) const {
    const Shape shape{heads_.group() * heads_.key_width, heads_.value_width};
    return {DType::kFp32, (slot * heads_.key_heads + key_head_) * shape.rows * shape.columns, shape.columns,
            shape};
  }
  // The rows at which states are saved are at least a segment apart, even in different sequences.
  Block saved_states_at(int64_t row) const { return states_in_slot(row / kDeltaSegmentRows - 1); }

  // These hold what the backward pass needs of the current chunk: the transposed state before it, and N.
  int64_t past_slot(int64_t member) const {
    return (first_ - begin_) % kDeltaSegmentRows / kChunkRows * heads_.group() + member;
  }
  Panel past_state(int64_t member) const {
    return {past_states_[past_slot(member) * heads_.value_width], past_states_.stride};
  }
  Panel past_values(int64_t member) const {
    return {past_values_[past_slot(member) * kChunkRows], past_values_.stride};
  }

  void read_keys(int64_t first, bool with_queries) {
    first_ = first;
    chunk_.rows = std::min(kChunkRows, end_ - first);
    if (with_queries) read_block(rule_.input, queries(), chunk_.q);
    read_block(rule_.input, keys(), chunk_.k);
    chunk_.set_keys(with_queries);
  }

  void read_values(int64_t member) {
    read_block(rule_.input, values(member), chunk_.v);
    const float* log_decays = rule_.gates + gates_at(member);
    chunk_.set_gates(log_decays, log_decays + heads_.value_heads, 2 * heads_.value_heads);
  }

  // Runs the chunks from the start of a segment to the one that begins at `last`.
  void recompute(int64_t start, int64_t last) {
    start == begin_ ? clear(states_, heads_.group() * heads_.key_width)
                    : read_block(rule_.saved_states, saved_states_at(start), states_);
    for (int64_t first = start; first <= last; first += kChunkRows) {
      read_keys(first, /*with_queries=*/false);
      for (int64_t member = 0; member < heads_.group(); ++member) {
        const Panel own = state(states_, member);
        read_values(member);
        read_panel_transposed(own.data, own.stride, {heads_.key_width, heads_.value_width},
                              past_state(member));
        chunk_.find_new_values(own, past_values(member));
        if (first < last) chunk_.advance(own, past_values(member));
      }
    }
  }

  void chunk_backward(int64_t first, const DeltaRuleGradients& gradients, DeltaChunkGradients& g,
                      Panel d_states) {
    read_keys(first, /*with_queries=*/true);
    clear(g.d_q, chunk_.rows);
    clear(g.d_k, chunk_.rows);
    for (int64_t member = 0; member < heads_.group(); ++member) {
      read_values(member);
      read_block(gradients.output, outputs(member), g.d_o);
      for (int64_t i = 0; i < chunk_.rows; ++i) scale(g.d_o[i], query_scale(heads_), heads_.value_width);
      g.run(chunk_, past_state(member), past_values(member), state(d_states, member));
      write_block(g.d_v, 1, gradients.input, values(member));
      for (int64_t i = 0; i < chunk_.rows; ++i) {
        float* gates = gradients.gates + gates_at(member) + 2 * i * heads_.value_heads;
        gates[0] = g.d_g[i];
        gates[heads_.value_heads] = g.d_beta[i];
      }
    }
    g.unnormalize(chunk_);
    write_block(g.d_q, 1, gradients.input, queries());
    write_block(g.d_k, 1, gradients.input, keys());
  }

  const DeltaRule& rule_;
  DeltaHeads heads_;
  int64_t sequence_, key_head_, begin_, end_;
  int64_t first_ = 0;  // the first row of the current chunk
  DeltaChunk chunk_;
  Panel states_{}, new_values_{}, past_states_{}, past_values_{};
};

void delta_forward_task(const DeltaRule& rule, int64_t task, void* output, float* final_states) {
  DeltaTask(rule, task).forward(output, final_states);
}

void delta_backward_task(const DeltaRule& rule, int64_t task, const DeltaRuleGradients& gradients) {
  DeltaTask(rule, task).backward(gradients);
}

// A task is one head of the values in one row.
void delta_step_task(const DeltaStep& k, int64_t task) {
  const DeltaHeads& heads = k.heads;
  const int64_t row = task / heads.value_heads, head = task % heads.value_heads;
  const int64_t keys = heads.key_width, values = heads.value_width, start = row * k.rows.width;
  const auto panels = scratch_panels({{2, keys}, {1, values}, {1, values}});
  const Panel query_key = panels[0], written = panels[1], output = panels[2];
  read_block(k.input, {k.rows.dtype, start + head / heads.group() * keys, heads.key_columns(), {2, keys}},
             query_key);
  read_block(k.input, {k.rows.dtype, start + 2 * heads.key_columns() + head * values, 0, {1, values}},
             written);
  float *query = query_key[0], *key = query_key[1], *state = k.states + task * keys * values;
  for (float* vector : {query, key})
    scale(vector, 1 / std::sqrt(dot(vector, vector, keys) + kDeltaNormEpsilon), keys);
  const float* gates = k.gates + 2 * row * heads.value_heads + head;
  const Vector decay = exp_or_zero(splat(gates[0])), beta = splat(gates[heads.value_heads]);
  clear(output, 1);
  for (int64_t i = 0; i < keys; ++i) {
    for_each_part(0, values, [&](Part part) STRAIN_LOOP {
      float* sum = written.data + part.first;
      store(hn::NegMulAdd(hn::Mul(decay, splat(key[i])), load(state + i * values, part), load(sum)), sum);
    });
  }
  for (int64_t i = 0; i < keys; ++i) {
    for_each_part(0, values, [&](Part part) STRAIN_LOOP {
      const Vector next = hn::MulAdd(hn::Mul(beta, splat(key[i])), load(written.data + part.first),
                                     hn::Mul(decay, load(state + i * values, part)));
      store(next, state + i * values, part);
      store(hn::MulAdd(splat(query[i]), next, load(output.data + part.first)), output.data + part.first);
    });
  }
  write_block(output, query_scale(heads), k.output, {k.rows.dtype, task * values, 0, {1, values}});
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {

HWY_EXPORT(delta_forward_task);
HWY_EXPORT(delta_backward_task);
HWY_EXPORT(delta_step_task);

void delta_rule(const DeltaRule& rule, void* output, float* final_states) {
  for_each_chunk((std::ssize(rule.starts) - 1) * rule.heads.key_heads, 1, [&](const Chunk& task) {
    HWY_DYNAMIC_DISPATCH(delta_forward_task)(rule, task.index, output, final_states);
  });
}

void delta_rule_backward(const DeltaRule& rule, const DeltaRuleGradients& gradients) {
  for_each_chunk((std::ssize(rule.starts) - 1) * rule.heads.key_heads, 1, [&](const Chunk& task) {
    HWY_DYNAMIC_DISPATCH(delta_backward_task)(rule, task.index, gradients);
  });
}

void run(const DeltaStep& k) {
  for_each_chunk(k.rows.count * k.heads.value_heads, 1, [&](const Chunk& task) {
    HWY_DYNAMIC_DISPATCH(delta_step_task)(k, task.index);
  });
}

}  // namespace strain::cpu
#endif
