#include "trainer/memory/survey.h"

#include <algorithm>
#include <tuple>

namespace strain {
namespace {

// A rank looks through this many records in a few seconds.
constexpr int64_t kMostSurveyedRecords = 1 << 21;

// The largest of what one rank has seen.
class Largest {
 public:
  explicit Largest(const BatchBytes& bytes) : bytes_(bytes) {}

  // The estimate rounds, so lengths settle a tie.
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
  const auto [mean, longest, packed] = data.census();
  BatchShape bound = BatchShape::up_to(records, longest.source, longest.target);
  // A packed record may hold one long sequence and very many short ones.
  if (packed) bound.sequences = bound.source.tokens;
  bound.padded = packed || (bound.padded && mean.tokens() < longest.tokens());
  return bound;
}

std::optional<BatchShape> largest_micro_batch(Job& job, const TrainingSteps& steps,
                                              const BatchSettings& batch, const BatchBytes& bytes) {
  const int rank = job.self().rank, ranks = job.self().size;
  const Dataset& data = *steps.data;
  const int64_t step_size = std::min(batch.global_size, data.size());
  if (steps.count / ranks > kMostSurveyedRecords / step_size) return std::nullopt;
  Largest largest(bytes);
  job.together([&] {
    const BatchFits look = [&](const BatchShape& shape) {
      largest.consider({.shape = shape});
      return true;
    };
    int64_t position = steps.position;
    for (int64_t step = 0; step < steps.count; ++step) {
      if (step % ranks == rank) {
        deal(data, steps.sampler->records_from(position, step_size), rank, ranks, batch.accumulation,
             batch.micro_size, look);
      }
      position += std::min(step_size, data.size() - position % data.size());
    }
    // Where a start has made no update, its last check of the gradient takes the run's first records.
    if (rank < step_size) look(data.shape(steps.sampler->records_from(rank, 1).front()));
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
