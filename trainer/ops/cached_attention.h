// Attention to keys and values that stay where they are in a KV cache. It has no backward pass.
#pragma once

#include "trainer/ops/attention.h"

namespace strain::ops {

// Says which rows of a cache hold each sequence's keys. They are consecutive, but there may be unused rows
// between two sequences.
class CachedKeys {
 public:
  // `starts` has each sequence's first row, followed by a row that is beyond all of their rows.
  CachedKeys(std::vector<int64_t> starts, std::vector<int64_t> lengths, at::Device device)
      : starts_(std::move(starts)),
        lengths_(std::move(lengths)),
        packed_(lengths_, device),
        device_(device) {}

  std::span<const int64_t> starts() const { return starts_; }
  std::span<const int64_t> lengths() const { return lengths_; }

  // Describes the same sequences as if they were packed end to end.
  const Sequences& packed() const { return packed_; }

  // These tensors are on the device, and are made on first use, so all layers share them.
  const at::Tensor& rows() const;    // int64: the cache's row for each packed row
  const at::Tensor& bounds() const;  // starts() in int32
  const at::Tensor& used() const;    // lengths() in int32

 private:
  std::vector<int64_t> starts_, lengths_;
  Sequences packed_;
  at::Device device_;
  mutable at::Tensor rows_, bounds_, used_;
};

// Works like attention(), with the whole cache as inputs.keys_values. It fills in the shape's keys. If the
// shape is causal, the sequences must lie in the cache in their order.
//
// The CPU's kernel and flash attention read the cache in place. ATen's other kernels get a copy of the rows
// that are in use.
at::Tensor cached_attention(AttentionInputs inputs, AttentionShape shape, const CachedKeys& keys);

}  // namespace strain::ops
