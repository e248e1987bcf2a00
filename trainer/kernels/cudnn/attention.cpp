#include "trainer/kernels/cudnn/attention.h"

#include <cudnn_frontend.h>

#include <map>
#include <stdexcept>

namespace strain::cudnn {
namespace {

namespace fe = cudnn_frontend;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

// The numbers by which a graph knows its tensors. The three projections, and their gradients, are in order.
enum Id : int64_t {
  kQueries = 1,
  kKeys,
  kValues,
  kQueryGradient,
  kKeyGradient,
  kValueGradient,
  kOut,
  kOutGradient,
  kLogSumExp,
  kQueryLengths,
  kKeyLengths,
  kQkvOffsets,
  kOutOffsets,
  kLogSumExpOffsets,
  kSeed,
  kSeedOffset,
};

cudnnHandle_t handle() {
  // It is never destroyed, because CUDA may have shut down by then.
  static const cudnnHandle_t made = [] {
    cudnnHandle_t created = nullptr;
    if (const cudnnStatus_t status = cudnnCreate(&created))
      throw std::runtime_error(std::string("cuDNN could not start: ") + cudnnGetErrorString(status));
    return created;
  }();
  return made;
}

// Problems that differ only in their bounds share compiled kernels.
std::shared_ptr<fe::KernelCache> kernel_cache_for(AttentionProblem problem) {
  static auto& caches = *new std::map<AttentionProblem, std::shared_ptr<fe::KernelCache>>();
  problem.sequences = problem.longest = problem.rows = 0;
  std::shared_ptr<fe::KernelCache>& cache = caches[problem];
  if (!cache) cache = std::make_shared<fe::KernelCache>();
  return cache;
}

class GraphPlan final : public AttentionPlan {
 public:
  explicit GraphPlan(const AttentionProblem& problem) : problem_(problem) {
    graph_.set_io_data_type(problem.dtype == DType::kBf16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::HALF)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    if (getenv("DYN")) graph_.set_dynamic_shape_enabled(true).set_kernel_cache(kernel_cache_for(problem));
    qkv_offsets_ = integers(kQkvOffsets, problem.sequences + 1, fe::DataType_t::INT64);
    out_offsets_ = integers(kOutOffsets, problem.sequences + 1, fe::DataType_t::INT64);
    problem.backward ? add_backward() : add_forward();
  }

  fe::error_t build() { return graph_.build(handle(), {fe::HeurMode_t::A}); }

  int64_t workspace_bytes() const override { return graph_.get_workspace_size(); }

  void run(const AttentionArrays& arrays) const override {
    const int64_t stride = problem_.offsets_stride();
    std::unordered_map<int64_t, void*> addresses{{kOut, arrays.out},
                                                 {kLogSumExp, arrays.log_sum_exp},
                                                 {kQueryLengths, arrays.lengths},
                                                 {kKeyLengths, arrays.lengths},
                                                 {kQkvOffsets, arrays.offsets},
                                                 {kOutOffsets, arrays.offsets + stride},
                                                 {kLogSumExpOffsets, arrays.offsets + 2 * stride}};
    const auto add_projections = [&](Id first, void* matrix) {
      const int64_t head_bytes = problem_.head_width * element_bytes(problem_.dtype);
      auto* start = static_cast<std::byte*>(matrix);
      addresses[first] = start;
      addresses[first + 1] = start + problem_.heads * head_bytes;
      addresses[first + 2] = start + (problem_.heads + problem_.key_heads) * head_bytes;
    };
    add_projections(kQueries, arrays.qkv);
    if (problem_.backward) {
      add_projections(kQueryGradient, arrays.dqkv);
      addresses[kOutGradient] = arrays.dout;
    }
    if (problem_.dropout_rate > 0) addresses.insert({{kSeed, arrays.seed}, {kSeedOffset, arrays.seed + 2}});
    if (fe::error_t error = graph_.execute(handle(), addresses, arrays.workspace); error.is_bad())
      throw std::runtime_error("cuDNN's attention failed: " + error.get_message());
  }

 private:
  Tensor integers(Id id, int64_t count, fe::DataType_t type) {
    return graph_.tensor(fe::graph::Tensor_attributes()
                             .set_uid(id)
                             .set_dim({count, 1, 1, 1})
                             .set_stride({1, 1, 1, 1})
                             .set_data_type(type));
  }

  // Describes packed rows to cuDNN, which sees [sequences, heads, longest, width] and finds each sequence by
  // its offset.
  Tensor lay_out(const Tensor& tensor, Id id, int64_t heads, int64_t width, int64_t row_stride,
                 const Tensor& offsets) const {
    tensor->set_uid(id)
        .set_dim({problem_.sequences, heads, problem_.longest, width})
        .set_stride({problem_.longest * row_stride, width, row_stride, 1})
        .set_ragged_offset(offsets);
    return tensor;
  }

  Tensor projection(const Tensor& tensor, Id id) const {
    const int64_t heads = id == kQueries || id == kQueryGradient ? problem_.heads : problem_.key_heads;
    return lay_out(tensor, id, heads, problem_.head_width, problem_.qkv_width(), qkv_offsets_);
  }

  Tensor attended(const Tensor& tensor, Id id) const {
    return lay_out(tensor, id, problem_.heads, problem_.head_width, problem_.out_width(), out_offsets_);
  }

  Tensor log_sum_exp(const Tensor& tensor) {
    tensor->set_data_type(fe::DataType_t::FLOAT);
    return lay_out(tensor, kLogSumExp, problem_.heads, 1, problem_.heads,
                   integers(kLogSumExpOffsets, problem_.sequences + 1, fe::DataType_t::INT64));
  }

  Tensor input() { return graph_.tensor(fe::graph::Tensor_attributes()); }

  template <class Options>
  Options options() {
    Options options;
    options.set_attn_scale(problem_.scale)
        .set_causal_mask(problem_.causal)
        .set_padding_mask(true)
        .set_seq_len_q(integers(kQueryLengths, problem_.sequences, fe::DataType_t::INT32))
        .set_seq_len_kv(integers(kKeyLengths, problem_.sequences, fe::DataType_t::INT32));
    if (problem_.window > 0) options.set_diagonal_band_left_bound(static_cast<int>(problem_.window));
    if (problem_.dropout_rate > 0) {
      options.set_dropout(problem_.dropout_rate, integers(kSeed, 1, fe::DataType_t::INT64),
                          integers(kSeedOffset, 1, fe::DataType_t::INT64));
    }
    return options;
  }

  void add_forward() {
    const auto [out, stats] =
        graph_.sdpa(projection(input(), kQueries), projection(input(), kKeys), projection(input(), kValues),
                    options<fe::graph::SDPA_attributes>().set_generate_stats(true));
    attended(out, kOut)->set_output(true);
    log_sum_exp(stats)->set_output(true);
  }

  // Without the bound on the rows, the workspace would have room for every sequence at the longest length.
  void add_backward() {
    const auto [dqueries, dkeys, dvalues] = graph_.sdpa_backward(
        projection(input(), kQueries), projection(input(), kKeys), projection(input(), kValues),
        attended(input(), kOut), attended(input(), kOutGradient), log_sum_exp(input()),
        options<fe::graph::SDPA_backward_attributes>()
            .set_max_total_seq_len_q(problem_.rows)
            .set_max_total_seq_len_kv(problem_.rows));
    projection(dqueries, kQueryGradient)->set_output(true);
    projection(dkeys, kKeyGradient)->set_output(true);
    projection(dvalues, kValueGradient)->set_output(true);
  }

  AttentionProblem problem_;
  fe::graph::Graph graph_;
  Tensor qkv_offsets_, out_offsets_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] AttentionPlan* strain_make_attention_plan_1(
    const AttentionProblem& problem, std::string& reason) {
  auto plan = std::make_unique<GraphPlan>(problem);
  fe::error_t error = plan->build();
  if (error.is_good()) return plan.release();
  reason = error.get_message();
  return nullptr;
}

}  // namespace strain::cudnn
