#include "trainer/memory/largest_batch.h"

#include <algorithm>
#include <tuple>

#include "trainer/models/example_flops.h"

namespace strain {
namespace {

// A rank can search this many records in a few seconds.
constexpr int64_t kMaxSearchedRecords = 1 << 21;

// Tracks the batch or record that needs the most memory, among those that it is shown.
class Largest {
 public:
  explicit Largest(const BatchBytes& bytes) : bytes_(bytes) {}

  // The estimate is rounded, so the number of tokens breaks a tie, and then the lower index does.
  void consider(const FoundRecord& found) {
    const Order order{bytes_(found.shape), found.shape.tokens(), -found.record};
    if (order <= order_) return;
    order_ = order;
    largest_ = found;
  }

  FoundRecord of_all_ranks(Job& job) {
    const std::vector<FoundRecord> all = job.gather(largest_);
    order_ = {};
    for (const FoundRecord& each : all) consider(each);
    return largest_;
  }

 private:
  using Order = std::tuple<int64_t, int64_t, int64_t>;

  const BatchBytes& bytes_;
  FoundRecord largest_;
  Order order_;
};

}  // namespace

BatchShape batch_bound(const Dataset& data, int64_t batch_size, int ranks) {
  const int64_t records = std::min(batch_size, (data.size() + ranks - 1) / ranks);
  const auto [mean, longest, packed] = data.length_stats();
  BatchShape bound = BatchShape::up_to(records, longest.source, longest.target);
  // A packed record may hold one long sequence and very many short ones.
  if (packed) bound.sequences = bound.source.tokens;
  bound.padded = packed || (bound.padded && mean.tokens() < longest.tokens());
  return bound;
}

std::optional<BatchShape> largest_micro_batch(Job& job, const Dimensions& model, const TrainingSteps& steps,
                                              const Settings& settings, const BatchBytes& bytes) {
  const BatchSettings& batch = settings.batch;
  const int rank = job.self().rank, ranks = job.self().size;
  const Dataset& data = *steps.data;
  const int64_t step_size = std::min(batch.global_size, data.size());
  if (steps.count / ranks > kMaxSearchedRecords / step_size) return std::nullopt;
  Largest largest(bytes);
  job.together([&] {
    const BatchFits note_shape = [&](const BatchShape& shape) {
      largest.consider({.shape = shape});
      return true;
    };
    int64_t position = steps.position;
    for (int64_t step = 0; step < steps.count; ++step) {
      if (step % ranks == rank) {
        distribute_examples(data, steps.sampler->records_from(position, step_size), /*rank=*/0,
                            ranks / settings.activations.sequence_ranks, batch.accumulation, batch.micro_size,
                            note_shape, example_flops(model, data));
      }
      position += std::min(step_size, data.size() - position % data.size());
    }
    // If the process makes no update, its final check of the gradient runs on the run's first records, so
    // those must fit too.
    if (rank < step_size) note_shape(data.shape(steps.sampler->records_from(rank, 1).front()));
  });
  return largest.of_all_ranks(job).shape;
}

FoundRecord largest_record(Job& job, const Dataset& data, const BatchBytes& bytes) {
  const int64_t share = (data.size() + job.self().size - 1) / job.self().size,
                first = share * job.self().rank;
  Largest largest(bytes);
  job.together([&] {
    for (int64_t record = first; record < std::min(first + share, data.size()); ++record)
      largest.consider({record, data.shape(record)});
  });
  return largest.of_all_ranks(job);
}

}  // namespace strain
