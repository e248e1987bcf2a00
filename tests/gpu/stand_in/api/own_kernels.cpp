#include "tests/gpu/stand_in/api/own_kernels.h"

#include "trainer/kernels/cuda/heads.h"
#include "trainer/kernels/cuda/norm.h"
#include "trainer/kernels/cuda/shard.h"
#include "trainer/kernels/delta_net.h"
#include "trainer/kernels/element.h"
#include "trainer/kernels/reduction.h"
#include "trainer/kernels/rows.h"

namespace stand_in {
namespace {

template <class T>
T argument(void** arguments, int index) {
  return *static_cast<T*>(arguments[index]);
}

// Handles the kernels of trainer/kernels/cuda/rows.cu.
Uses row_uses(std::string_view name, void** arguments) {
  const auto has = [&](const char* part) { return name.find(part) != std::string_view::npos; };
  const auto rows = argument<strain::Rows>(arguments, 0);
  const size_t count = rows.count, element = element_bytes(rows.dtype), bytes = count * rows.width * element;
  Uses uses;
  const auto add = [&](const void* start, size_t size, bool writes) {
    if (start != nullptr) uses.push_back({start, size, writes});
  };
  const auto add_keys = [&](const strain::Dropout& dropout) {
    if (dropout.rate > 0) uses.push_back({dropout.gpu_row_keys, 8 * count, false});
  };
  if (has("DropoutAdd")) {
    const auto k = argument<strain::DropoutAdd>(arguments, 0);
    uses = {{k.x, bytes, false}, {k.y, bytes, true}};
    add(k.residual, bytes, false);
    add_keys(k.dropout);
  } else if (has("Activate")) {
    const auto k = argument<strain::Activate>(arguments, 0);
    const size_t input_bytes = k.activation.gated ? 2 * bytes : bytes;
    uses = {{k.x, input_bytes, false}};
    add(k.y, bytes, true);
    add(k.dy, bytes, false);
    add(k.dx, input_bytes, true);
    add_keys(k.dropout);
  } else if (has("GateExperts")) {
    const auto k = argument<strain::GateExperts>(arguments, 0);
    uses = {{k.x, 2 * bytes, false},
            {k.y, bytes, true},
            {k.choices, 8 * count, false},
            {k.experts, 8 * count, false},
            {k.weights, 4 * count, false}};
    add(k.bias, 2 * bytes / count, false);  // the first expert's, since the number of experts is not known
    add(k.dy, bytes, false);
    add(k.dx, 2 * bytes, true);
    add(k.dweights, 4 * count, true);
  } else if (has("SumRows")) {
    const auto k = argument<strain::SumRows>(arguments, 0);
    uses = {{k.x, bytes * k.terms, false}, {k.sources, 8 * count * k.terms, false}, {k.y, bytes, true}};
  } else if (has("Rotate")) {
    const auto k = argument<strain::Rotate>(arguments, 0);
    const size_t turn_bytes = 4 * count * k.half;
    uses = {{k.x, bytes, false},
            {k.y, bytes, true},
            {k.cosines, turn_bytes, false},
            {k.sines, turn_bytes, false}};
  } else {
    const auto k = argument<strain::CrossEntropy>(arguments, 0);
    uses = {{k.logits, count * k.stride * element}, {k.labels, 8 * count}, {k.losses, 8 * count, true}};
    if (k.differentiates) uses.push_back({k.logits, count * k.stride * element, true});
  }
  return uses;
}

Uses uses_of(const strain::cuda::RmsNorm& k) {
  const size_t row_bytes = k.rows.width * element_bytes(k.rows.dtype), bytes = k.rows.count * row_bytes;
  Uses uses{{k.x, bytes}, {k.weight, row_bytes}, {k.out, bytes, true}};
  if (k.dy != nullptr) uses.push_back({k.dy, bytes});
  if (k.addend != nullptr) uses.push_back({k.addend, bytes});
  if (k.sum != nullptr) uses.push_back({k.sum, bytes, true});
  if (k.weight_sums != nullptr) uses.push_back({k.weight_sums, sizeof(float) * k.teams * k.rows.width, true});
  return uses;
}

size_t bytes_of(const strain::Rows& rows, int64_t count) {
  return count * rows.width * element_bytes(rows.dtype);
}

// Where the kernel uses only some columns of a matrix, as many bytes from the first of them stand for those.
Uses uses_of(const strain::cuda::RotateHeads& k) {
  const size_t head_bytes = k.head_width * element_bytes(k.rows.dtype), each = k.rows.count * head_bytes;
  const size_t rotated = k.heads + k.key_heads, all = rotated + k.key_heads;
  const size_t angle_bytes = sizeof(float) * k.rows.count * k.head_width / 2;
  Uses uses{
      {k.cosines, angle_bytes}, {k.sines, angle_bytes}, {k.out, (k.out == k.x ? rotated : all) * each, true}};
  if (k.normalizes()) uses.insert(uses.end(), {{k.query_weight, head_bytes}, {k.key_weight, head_bytes}});
  if (!k.is_backward()) {
    uses.push_back({k.x, (k.out == k.x ? rotated : all) * each});
    return uses;
  }
  uses.insert(
      uses.end(),
      {{k.dq.start, k.heads * each}, {k.dk.start, k.key_heads * each}, {k.dv.start, k.key_heads * each}});
  if (k.normalizes()) uses.push_back({k.x, rotated * each});
  if (k.weight_sums != nullptr)
    uses.push_back({k.weight_sums, sizeof(float) * k.teams * rotated * k.head_width, true});
  return uses;
}

Uses uses_of(const strain::Convolve& k) {
  const size_t count = k.rows.count, bytes = bytes_of(k.rows, k.rows.count);
  return {
      {k.x, bytes}, {k.taps, bytes_of(k.rows, k.tap_count)}, {k.positions, 8 * count}, {k.y, bytes, true}};
}

Uses uses_of(const strain::ConvolveTapGradient& k) {
  const size_t count = k.rows.count, bytes = bytes_of(k.rows, k.rows.count);
  return {{k.x, bytes},
          {k.dy, bytes},
          {k.positions, 8 * count},
          {k.sums, sizeof(float) * k.blocks() * k.tap_count * k.rows.width, true}};
}

Uses uses_of(const strain::ConvolveStep& k) {
  const size_t bytes = bytes_of(k.rows, k.rows.count);
  return {{k.x, bytes},
          {k.taps, bytes_of(k.rows, k.tap_count)},
          {k.history, bytes * (k.tap_count - 1), true},
          {k.y, bytes, true}};
}

Uses uses_of(const strain::DeltaStep& k) {
  const size_t count = k.rows.count, outputs = count * k.heads.value_columns();
  return {{k.input, bytes_of(k.rows, k.rows.count)},
          {k.gates, sizeof(float) * count * 2 * k.heads.value_heads},
          {k.states, sizeof(float) * outputs * k.heads.key_width, true},
          {k.output, outputs * element_bytes(k.rows.dtype), true}};
}

// Adds the reads of rows that have gaps between them.
void add_rows(Uses& uses, const void* first, size_t count, size_t bytes, size_t stride_bytes) {
  for (size_t row = 0; row < count; ++row)
    uses.push_back({static_cast<const std::byte*>(first) + row * stride_bytes, bytes});
}

Uses uses_of(const strain::TermSum& sum) {
  const size_t element = element_bytes(sum.dtype), bytes = sum.numel * element;
  Uses uses{{sum.own, bytes}, {sum.out, bytes, true}};
  add_rows(uses, sum.others, sum.other_count, bytes, sum.other_stride * element);
  return uses;
}

Uses uses_of(const strain::RowConversion& k) {
  const size_t element = element_bytes(k.from_dtype), to_numel = k.rows * k.width;
  Uses uses{{k.to, to_numel * element_bytes(k.to_dtype), true}};
  add_rows(uses, k.from, k.rows, k.width * element, k.from_stride * element);
  return uses;
}

}  // namespace

Uses own_uses(std::string_view name, void** arguments) {
  const auto has = [&](const char* part) { return name.find(part) != std::string_view::npos; };
  const auto array = [&](int index, size_t bytes, bool writes) {
    return Use{argument<void*>(arguments, index), bytes, writes};
  };
  if (has("row_kernel")) return row_uses(name, arguments);
  if (has("rms_norm_") && has("RmsNorm")) return uses_of(argument<strain::cuda::RmsNorm>(arguments, 0));
  if (has("RotateHeads")) return uses_of(argument<strain::cuda::RotateHeads>(arguments, 0));
  if (has("convolve_kernel")) return uses_of(argument<strain::Convolve>(arguments, 0));
  if (has("tap_gradient_kernel")) return uses_of(argument<strain::ConvolveTapGradient>(arguments, 0));
  if (has("convolve_step_kernel")) return uses_of(argument<strain::ConvolveStep>(arguments, 0));
  if (has("delta_step_kernel")) return uses_of(argument<strain::DeltaStep>(arguments, 0));
  // Its arguments do not say how many matrices there are, so the first stands for their tensor.
  if (has("invert_triangles_kernel"))
    return {array(0, sizeof(float) * strain::kDeltaChunkRows * strain::kDeltaChunkRows, true)};
  if (has("sum_terms_kernel")) return uses_of(argument<strain::TermSum>(arguments, 0));
  if (has("convert_rows_kernel")) return uses_of(argument<strain::RowConversion>(arguments, 0));
  if (has("adam_kernel")) {
    const auto arrays = argument<strain::AdamArrays>(arguments, 1);
    const size_t numel = arrays.numel;
    Uses uses{array(2, numel * element_bytes(arrays.gradient_dtype), false),
              array(3, numel * element_bytes(arrays.weights_dtype), true)};
    for (const float* state : {arrays.master, arrays.mean, arrays.variance})
      uses.insert(uses.end(), {{state, 4 * numel}, {state, 4 * numel, true}});
    return uses;
  }
  const size_t value_bytes = has("_kernelIfE") ? 4 : 2;  // <float>
  if (has("accumulate_kernel")) {
    const auto numel = argument<size_t>(arguments, 2);
    const bool restarts = argument<bool>(arguments, 3);
    return {array(0, restarts ? 0 : 4 * numel, false), array(0, 4 * numel, true),
            array(1, value_bytes * numel, false)};
  }
  if (has("squared_norm_kernel")) {
    return {array(0, value_bytes * argument<size_t>(arguments, 1), false),
            array(2, strain::cuda::kMaxBlocks * sizeof(double), true)};
  }
  if (has("total_kernel")) {
    return {array(0, sizeof(double) * argument<size_t>(arguments, 1), false), array(2, sizeof(double), true)};
  }
  return {};
}

}  // namespace stand_in
