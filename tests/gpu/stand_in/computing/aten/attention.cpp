#include "tests/gpu/stand_in/computing/aten/attention.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/tensor.h>

#include <cmath>

namespace stand_in {
namespace {

using at::Tensor;

// A query sees the keys at most `left` positions before its own and `right` after it. A negative number sets
// no limit. If `from_end`, the last query is aligned with the last key; otherwise the first query is aligned
// with the first key.
struct Window {
  int64_t left = -1, right = -1;
  bool from_end = true;
};

// Computes attention within one sequence, or within each of a batch of equally long ones. Operands are [...,
// heads, rows, width], and the keys and values may have fewer heads.
class Attention {
 public:
  Attention(const Call& call, Tensor queries, const Tensor& keys, const Tensor& values, const Tensor& bias,
            Window window, const at::Generator& generator)
      : call_(call),
        group_(queries.size(-3) / keys.size(-3)),
        scale_(call["scale"].toOptional<double>().value_or(1 / std::sqrt(queries.size(-1)))),
        queries_(std::move(queries)),
        keys_(keys.repeat_interleave(group_, -3)),
        values_(values.repeat_interleave(group_, -3)),
        scores_(queries_.matmul(keys_.mT()).mul_(scale_)) {
    if (bias.defined()) scores_ += bias;
    const int64_t rows = scores_.size(-2), columns = scores_.size(-1),
                  first = window.from_end ? columns - rows : 0;
    const Tensor ahead = at::arange(columns) - at::arange(first, first + rows).unsqueeze(1);
    if (window.right >= 0) scores_.masked_fill_(ahead > window.right, -INFINITY);
    if (window.left >= 0) scores_.masked_fill_(ahead < -window.left, -INFINITY);
    if (const double rate = call["dropout_p"].toDouble(); rate > 0)
      kept_ = (at::rand(scores_.sizes(), generator) >= rate) / (1 - rate);
  }

  // A query that sees no key gets zeros.
  void forward(const Tensor& out, const Tensor& log_sums) const {
    const Tensor sums = scores_.logsumexp(-1);
    log_sums.copy_(sums.masked_fill(sums.isneginf(), INFINITY));
    out.copy_(rounded(dropped(probabilities(log_sums))).matmul(values_));
  }

  // Returns the gradient of the scores.
  Tensor backward(const Tensor& d_out, const Tensor& out, const Tensor& log_sums, const Tensor& d_queries,
                  const Tensor& d_keys, const Tensor& d_values) const {
    const Tensor p = probabilities(log_sums);
    Tensor d_scores = rounded(dropped(d_out.matmul(values_.mT())).sub_((d_out * out).sum(-1, true)).mul_(p));
    const auto over_group = [&](const Tensor& heads) { return heads.unflatten(-3, {-1, group_}).sum(-3); };
    const Tensor order = call_.order_of_sum(keys_.size(-2));
    d_queries.copy_(d_scores.index_select(-1, order).matmul(keys_.index_select(-2, order)) * scale_);
    d_keys.copy_(over_group(d_scores.mT().matmul(queries_) * scale_));
    d_values.copy_(over_group(rounded(dropped(p)).mT().matmul(d_out)));
    return d_scores;
  }

 private:
  Tensor probabilities(const Tensor& log_sums) const { return (scores_ - log_sums.unsqueeze(-1)).exp_(); }
  Tensor dropped(const Tensor& terms) const { return kept_.defined() ? terms * kept_ : terms; }
  Tensor rounded(const Tensor& terms) const { return terms.to(call_.precision).to(terms.scalar_type()); }

  const Call& call_;
  int64_t group_;
  double scale_;
  Tensor queries_, keys_, values_, scores_, kept_;
};

Tensor poisoned_like(const Tensor& tensor) { return at::full_like(tensor, NAN); }

// Selects one sequence's rows of packed operands. By default it selects all rows.
struct Span {
  int64_t first = 0, end = INT64_MAX;

  // Also transposes [..., rows, heads, width] to [..., heads, rows, width].
  Tensor of(const Tensor& rows) const { return rows.slice(-3, first, end).transpose(-3, -2); }
  Tensor of_log_sums(const Tensor& sums) const { return sums.slice(-1, first, end); }
};

// Returns the rows of one of the packed sequences. `longest` names the argument that limits their number.
Span span_of(const Call& call, const Tensor& bounds, int64_t sequence, const char* longest,
             const Tensor& used = {}) {
  Span rows{bounds[sequence].item<int64_t>(), bounds[sequence + 1].item<int64_t>()};
  if (used.defined()) {
    TORCH_CHECK(used[sequence].item<int64_t>() <= rows.end - rows.first,
                "seqused_k reaches into the next sequence");
    rows.end = rows.first + used[sequence].item<int64_t>();
  }
  TORCH_CHECK(rows.first >= 0 && rows.first <= rows.end && rows.end - rows.first <= call[longest].toInt(),
              "sequence ", sequence, " has the rows ", rows.first, " to ", rows.end, ", and ", longest,
              " is ", call[longest]);
  return rows;
}

// Calls use(attention, the queries' span, the keys' span) for each sequence.
template <class Use>
void for_each_flash_sequence(const Call& call, RandomState random, const Use& use,
                             const Tensor& used_keys = {}) {
  const auto reach = [&](const char* name) { return call[name].toOptional<int64_t>().value_or(-1); };
  const Window window{reach("window_size_left"), call["is_causal"].toBool() ? 0 : reach("window_size_right")};
  const at::Generator generator = random.host_generator();
  const auto attend = [&](Span queries, Span keys) {
    use(Attention(call, queries.of(call.tensor("query")), keys.of(call.tensor("key")),
                  keys.of(call.tensor("value")), {}, window, generator),
        queries, keys);
  };
  const Tensor query_bounds = call.tensor("cum_seq_q"), key_bounds = call.tensor("cum_seq_k");
  if (!query_bounds.defined()) return attend({}, {});
  for (int64_t i = 0; i + 1 < query_bounds.numel(); ++i)
    attend(span_of(call, query_bounds, i, "max_q"), span_of(call, key_bounds, i, "max_k", used_keys));
}

// The memory-efficient kernel pads each head's log-sum-exps to a multiple of 32.
int64_t aligned_sums(int64_t queries) { return (queries + 31) / 32 * 32; }

// Calls use(attention, the queries' span, the keys' span, their log-sum-exps) for each packed sequence, or
// else once for the whole batch. `log_sums` is [sequences, heads, the longest and its padding].
template <class Use>
void for_each_efficient_sequence(const Call& call, RandomState random, const Tensor& log_sums,
                                 const Use& use) {
  // The mask is 0 for none, 1 for causal from the first key, and 2 for causal from the last.
  const int64_t mask = call["custom_mask_type"].toInt();
  const Window window{call["window_size"].toOptional<int64_t>().value_or(0) - 1, mask == 0 ? -1 : 0,
                      mask == 2};
  const auto attend = [&](Span queries, Span keys, const Tensor& sums) {
    use(Attention(call, queries.of(call.tensor("query")), keys.of(call.tensor("key")),
                  keys.of(call.tensor("value")), call.tensor("bias"), window, random.host_generator()),
        queries, keys, sums.narrow(2, 0, queries.end - queries.first));
  };
  const Tensor query_bounds = call.tensor("cu_seqlens_q"), key_bounds = call.tensor("cu_seqlens_k");
  if (!query_bounds.defined()) return attend({0, call.tensor("query").size(1)}, {}, log_sums);
  TORCH_CHECK(call["dropout_p"].toDouble() == 0,
              "the kernel's two passes would draw different dropout masks for packed sequences");
  for (int64_t i = 0; i + 1 < query_bounds.numel(); ++i) {
    attend(span_of(call, query_bounds, i, "max_seqlen_q"), span_of(call, key_bounds, i, "max_seqlen_k"),
           log_sums.narrow(0, i, 1));
  }
}

}  // namespace

Stack flash_attention(const Call& call) {
  TORCH_CHECK(call["alibi_slopes"].isNone(), "alibi_slopes is not defined");
  const Tensor out = poisoned_like(call.tensor("query")), log_sums = poisoned_like(out.select(-1, 0).mT());
  for_each_flash_sequence(
      call, call.random,
      [&](const Attention& attention, Span queries, Span) {
        attention.forward(queries.of(out), queries.of_log_sums(log_sums));
      },
      call.tensor("seqused_k"));
  return {out, log_sums, at::tensor({call.random.seed, call.random.offset})};
}

Stack flash_attention_backward(const Call& call) {
  const Tensor state = call.tensor("rng_state").to(at::kLong),
               d_queries = poisoned_like(call.tensor("query"));
  const Tensor d_keys = poisoned_like(call.tensor("key")), d_values = poisoned_like(call.tensor("value"));
  for_each_flash_sequence(call, {state[0].item<int64_t>(), state[1].item<int64_t>()},
                          [&](const Attention& attention, Span queries, Span keys) {
                            attention.backward(queries.of(call.tensor("grad_out")),
                                               queries.of(call.tensor("out")),
                                               queries.of_log_sums(call.tensor("logsumexp")),
                                               queries.of(d_queries), keys.of(d_keys), keys.of(d_values));
                          });
  return {d_queries, d_keys, d_values};
}

Stack efficient_attention(const Call& call) {
  TORCH_CHECK(call["seqlen_k"].isNone(), "seqlen_k is not defined");
  const Tensor queries = call.tensor("query"), bounds = call.tensor("cu_seqlens_q");
  const int64_t batch = queries.size(0), rows = queries.size(1), heads = queries.size(2);
  const Tensor out = at::full({batch, rows, heads, call.tensor("value").size(3)}, NAN);
  const Tensor log_sums =
      bounds.defined()
          ? at::full({bounds.numel() - 1, heads, aligned_sums(call["max_seqlen_q"].toInt())}, NAN)
          : at::full({batch, heads, aligned_sums(rows)}, INFINITY);
  for_each_efficient_sequence(call, call.random, log_sums,
                              [&](const Attention& attention, Span its_queries, Span, const Tensor& sums) {
                                attention.forward(its_queries.of(out), sums);
                              });
  return {out, log_sums, at::tensor(call.random.seed), at::tensor(call.random.offset)};
}

Stack efficient_attention_backward(const Call& call) {
  const RandomState random{call.tensor("philox_seed").item<int64_t>(),
                           call.tensor("philox_offset").item<int64_t>()};
  const Tensor d_queries = poisoned_like(call.tensor("query")), d_keys = poisoned_like(call.tensor("key"));
  const Tensor d_values = poisoned_like(call.tensor("value"));
  Tensor d_scores;
  for_each_efficient_sequence(call, random, call.tensor("logsumexp"),
                              [&](const Attention& attention, Span queries, Span keys, const Tensor& sums) {
                                d_scores = attention.backward(
                                    queries.of(call.tensor("grad_out_")), queries.of(call.tensor("out")),
                                    sums, queries.of(d_queries), keys.of(d_keys), keys.of(d_values));
                              });
  return {d_queries, d_keys, d_values, d_scores};
}

}  // namespace stand_in
