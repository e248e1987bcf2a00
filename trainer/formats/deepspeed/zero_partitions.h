// Locates the optimizer's fp32 weights in a DeepSpeed checkpoint. Each ZeRO stage splits them among the ranks
// in its own way.
#pragma once

#include "trainer/formats/deepspeed/zero_files.h"
#include "trainer/formats/joined_tensor.h"

namespace strain {

// The trained weights of each parameter group, in the optimizer's order. Only their names and shapes are set.
using ParameterGroups = std::vector<std::vector<JoinedTensor>>;

class ZeroPartitions {
 public:
  explicit ZeroPartitions(const ZeroFiles& files);

  int64_t stage() const { return stage_; }
  int64_t ranks() const { return std::ssize(flats_); }

  // Returns the same tensors with their pieces filled in. Throws unless they account for all of the
  // partitions.
  std::vector<JoinedTensor> join(ParameterGroups groups) const;

 private:
  using Flats = std::vector<std::shared_ptr<const StoredTensor>>;

  void assign_by_group(ParameterGroups& groups) const;
  void assign_by_tensor(ParameterGroups& groups) const;

  int64_t stage_ = 0;
  std::vector<Flats> flats_;  // by rank, then by group or, at stage 3, by sub-group
};

// Returns the size of one rank's part at stage 3, which pads each tensor to a multiple of the rank count.
constexpr int64_t partition_numel(int64_t numel, int64_t ranks) { return (numel + ranks - 1) / ranks; }

}  // namespace strain
