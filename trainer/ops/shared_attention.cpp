#include "trainer/ops/shared_attention.h"

#include <ATen/ops/cat.h>

namespace strain::ops {
namespace {

void append_columns(std::vector<Range>& ranges, int64_t first, int64_t count) {
  if (ranges.back().first + ranges.back().count != first) return ranges.push_back({first, count});
  ranges.back().count += count;
}

// Returns the columns of a share's queries, keys and values, within those of all heads.
std::vector<Range> projection_columns(const HeadShare& share, const AttentionShape& shape,
                                      int64_t head_width) {
  std::vector<Range> ranges{{share.first * head_width, share.count * head_width}};
  for (const int64_t before : {shape.heads, shape.heads + shape.heads / shape.group}) {
    for (int64_t head = share.first; head < share.first + share.count; head += share.group)
      append_columns(ranges, (before + head / shape.group) * head_width, head_width);
  }
  return ranges;
}

}  // namespace

at::Tensor shared_attention(AttentionInputs inputs, AttentionShape shape, const SharedRows& rows) {
  TORCH_CHECK(!inputs.bias.defined(), "ranks cannot share attention that has a learned position bias");
  if (inputs.keys_values.defined())
    inputs.queries = at::cat({inputs.queries, std::move(inputs.keys_values)}, 1);
  const int64_t head_width = inputs.queries.size(1) / (shape.heads + 2 * shape.heads / shape.group);
  const int64_t width = shape.heads * head_width;
  ColumnsByRank projections, results;
  for (int rank = 0; rank < rows.ranks(); ++rank) {
    const HeadShare share = head_share(shape.heads, shape.group, rank, rows.ranks());
    projections.push_back(projection_columns(share, shape, head_width));
    results.push_back({{share.first * head_width, share.count * head_width}});
  }

  const HeadShare mine = head_share(shape.heads, shape.group, rows.rank(), rows.ranks());
  inputs.queries = rows.to_columns(inputs.queries, projections);
  for (at::Tensor* by_head : {&inputs.slopes, &inputs.sinks}) {
    if (by_head->defined()) *by_head = by_head->narrow(0, mine.first, mine.count);
  }
  shape.heads = mine.count;
  shape.group = mine.group;
  shape.first_head = mine.first;
  shape.dropout = shape.dropout.from_row(-rows.mine().first);
  // ATen's kernels seed their masks from the site alone, and would give all ranks' heads the same ones.
  if (inputs.queries.is_cuda()) shape.dropout.site += static_cast<uint64_t>(mine.first) << 32;
  return rows.to_rows(attention(inputs, shape), results, width);
}

}  // namespace strain::ops
