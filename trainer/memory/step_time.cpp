#include "trainer/memory/step_time.h"

#include <algorithm>

namespace strain {
namespace {

// These are one rank's speeds, in FLOPs or bytes a second.
struct Speeds {
  double flops_16_bit, flops_32_bit;
  double memory;
  double within_node;
  double between_nodes;
};

// The GPU is an H100 with NVLink on a network of 200 Gb/s. The CPU is a few cores on one of 10 Gb/s.
constexpr Speeds kGpuSpeeds{400e12, 50e12, 2e12, 150e9, 25e9};
constexpr Speeds kCpuSpeeds{500e9, 200e9, 20e9, 5e9, 1.25e9};
constexpr double kHostLinkBytesPerSecond = 12e9, kDiskBytesPerSecond = 2e9;

// Every pass reads the weights twice and adds their gradient to an fp32 sum, however few tokens it has.
constexpr double kPassBytesPerParameter = 12;
// The host adds a gradient to its fp32 sum, and an update reads and writes the optimizer's state.
constexpr double kSumBytesPerParameter = 10, kUpdateBytesPerParameter = 28;
// A transfer that hides behind compute still takes some of the device from it.
constexpr double kHiddenTransferShare = 0.1;

}  // namespace

StepWork step_work(const Model& model, const Scenario& scenario, const BatchShape& record, int node_ranks) {
  const Settings& settings = scenario.settings;
  const Dimensions& sizes = model.dimensions;
  const MemoryNeeds needs = needs_of(model, scenario);
  // Ranks that share a sequence each do a part of its work.
  const double records = to_real(settings.batch.global_size) / scenario.ranks;
  const double element = to_real(element_bytes(settings.precision));
  const int64_t sequences = std::max<int64_t>(record.sequences, 1);
  const double in_layers =
      records * to_real(sequences) *
      sequence_flops(sizes, record.source.tokens / sequences, record.target.tokens / sequences);
  const double labels = to_real(record.target.tokens > 0 ? record.target.tokens : record.source.tokens);
  const double outputs = to_real(std::ssize(sizes.layers)) * to_real(record.source.tokens) +
                         to_real(std::ssize(sizes.decoder_layers)) * to_real(record.target.tokens);
  return {.on_gpu = scenario.backend.on_gpu,
          .precision = settings.precision,
          .ranks = scenario.ranks,
          .node_ranks = node_ranks,
          .micro_batches = settings.batch.accumulation,
          .layers = layer_count(sizes),
          .flops = in_layers + records * labels * sizes.labelled_share * label_flops(sizes),
          // The backward pass has two GEMMs for each of the forward pass, or one if the weight is frozen.
          .forward_flops = in_layers / (2 + sizes.adapters.trained_share),
          .trained_numel = to_real(needs.parameter_count),
          .frozen_bytes = to_real(needs.frozen_count) * (sizes.dequantizes ? 0.5 : element),
          .layer_output_bytes = records * outputs * to_real(sizes.width) * element};
}

double step_seconds(const StepWork& work, const PlanChoice& choice, double passes) {
  const Speeds& speed = work.on_gpu ? kGpuSpeeds : kCpuSpeeds;
  const double all_passes = to_real(work.micro_batches) * passes;
  const double recomputed =
      to_real(std::min(choice.recomputed_layers, work.layers)) / to_real(std::max<int64_t>(work.layers, 1));
  const double compute =
      (work.flops + recomputed * work.forward_flops) /
          (work.precision == DType::kFp32 ? speed.flops_32_bit : speed.flops_16_bit) +
      all_passes * (work.trained_numel * kPassBytesPerParameter + 2 * work.frozen_bytes) / speed.memory;

  // Stage 1 reduces once a step, but only a run with accumulation has the sums for that.
  const double reductions = choice.stage >= 2 || work.micro_batches == 1 ? all_passes : 1;
  const double trained_bytes = work.trained_numel * to_real(element_bytes(work.precision));
  const double gathered = 2 * all_passes * (trained_bytes + work.frozen_bytes);
  const int shards = choice.shard_size.value_or(work.ranks);
  const double exchanged =
      ((reductions - 1) * trained_bytes + (choice.stage == 3 ? gathered - trained_bytes : 0)) * (shards - 1) /
      shards;
  // Nothing is known of the network, and it is the usual bottleneck, so its traffic never counts as hidden.
  const bool within_node = work.node_ranks % shards == 0;
  double overlapped = within_node ? exchanged / speed.within_node : 0;
  double exposed = within_node ? 0 : exchanged / speed.between_nodes;

  if (choice.offloads_activations)
    overlapped += 2 * recomputed * work.layer_output_bytes / kHostLinkBytesPerSecond;
  if (choice.parameters != Offload::kNone) {
    overlapped += gathered / shards /
                  (choice.parameters == Offload::kNvme ? kDiskBytesPerSecond : kHostLinkBytesPerSecond);
  }
  if (choice.optimizer != Offload::kNone) {
    const double rate = choice.optimizer == Offload::kNvme ? kDiskBytesPerSecond : kCpuSpeeds.memory;
    overlapped += reductions * trained_bytes / shards / kHostLinkBytesPerSecond +
                  (reductions - 1) * work.trained_numel / shards * kSumBytesPerParameter / rate;
    exposed += work.trained_numel / shards * kUpdateBytesPerParameter / rate;
  }
  return std::max(compute, overlapped) + kHiddenTransferShare * std::min(compute, overlapped) + exposed;
}

}  // namespace strain
