#pragma once

#include <map>

#include "trainer/models/model.h"
#include "trainer/ops/shared_rows.h"
#include "trainer/zero/parameters.h"
#include "trainer/zero/rank_groups.h"

namespace strain {

// Runs forward passes without gradients, at any ZeRO stage. Every rank must make the same calls.
class Inference {
 public:
  Inference(const Model& model, Parameters& parameters, Device& device, Communicator& communicator)
      : model_(model),
        parameters_(parameters),
        device_(device),
        communicator_(communicator),
        shards_(rank_groups(communicator, parameters.plan()).shards),
        group_(data_group(communicator, parameters.plan())) {}

  const Model& model() const { return model_; }
  at::Device device() const { return torch_device(device_); }

  // Ranks that share each sequence count as one, here and in sum(). They must give their batches this group.
  int rank() const { return group_.index; }
  int ranks() const { return group_.count; }
  ops::SequenceGroup group() const { return {group_.members, &device_.compute()}; }

  // Returns what the batch's Loss computes. A rank with a null batch still takes part in gathering the
  // weights, and gets an undefined tensor.
  at::Tensor run(const Batch* batch, size_t first_block = 0);

  // Returns what the latest batch's blocks added to a named sum, as a scalar on the device.
  const at::Tensor& named_sum(const std::string& name) const { return sums_.at(name); }

  // Returns each of `values` summed over the ranks. All ranks get the same bits.
  std::vector<double> sum(std::span<const double> values);

 private:
  const Model& model_;
  Parameters& parameters_;
  Device& device_;
  Communicator &communicator_, &shards_;
  DataGroup group_;
  std::map<std::string, at::Tensor> sums_;
  // Generation calls sum() for each token, and pinning memory is slow, so its buffers are kept.
  std::optional<Slot> sums_on_host_, sums_on_device_;
};

}  // namespace strain
