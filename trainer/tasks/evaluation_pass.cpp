#include "trainer/tasks/evaluation_pass.h"

#include <algorithm>

#include "trainer/data/sampler.h"

namespace strain {

std::vector<std::vector<int64_t>> evaluation_batches(const Dataset& data, int64_t example_count,
                                                     int64_t batch_size, const BatchFits& fits, int rank,
                                                     int ranks, std::optional<int64_t> first_example) {
  std::vector<std::vector<int64_t>> batches;
  const int64_t round = batch_size * ranks, stride = data.size() / example_count;
  for (int64_t first = 0; first < example_count; first += round) {
    std::vector<int64_t> all, mine;
    std::vector<BatchShape> shapes(ranks);
    for (int64_t index = first; index < std::min(example_count, first + round); ++index) {
      const int64_t record = first_example ? *first_example + index : index * stride, taker = index % ranks;
      all.push_back(record);
      if (taker == rank) mine.push_back(record);
      if (fits) shapes[taker] = shapes[taker] + data.shape(record);
    }
    if (!fits || std::ranges::all_of(shapes, std::cref(fits))) {
      batches.push_back(std::move(mine));
    } else {
      std::ranges::move(distribute_examples(data, all, rank, ranks, 1, batch_size, fits),
                        std::back_inserter(batches));
    }
  }
  return batches;
}

void EvaluationPass::for_each_batch(const std::function<void(std::span<const int64_t>)>& work) const {
  for (const std::vector<int64_t>& records : evaluation_batches(
           data, example_count, batch_size, fits, inference.rank(), inference.ranks(), first_example))
    work(records);
}

}  // namespace strain
