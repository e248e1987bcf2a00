#include "trainer/tasks/evaluation_pass.h"

#include <algorithm>

#include "trainer/data/sampler.h"

namespace strain {

void EvaluationPass::for_each_batch(const std::function<void(std::span<const int64_t>)>& work) const {
  const int64_t round = batch_size * inference.ranks(), stride = data.size() / example_count;
  for (int64_t first = 0; first < example_count; first += round) {
    std::vector<int64_t> all, mine;
    std::vector<BatchShape> shapes(inference.ranks());
    for (int64_t index = first; index < std::min(example_count, first + round); ++index) {
      const int64_t record = first_example ? *first_example + index : index * stride,
                    rank = index % inference.ranks();
      all.push_back(record);
      if (rank == inference.rank()) mine.push_back(record);
      if (fits) shapes[rank] = shapes[rank] + data.shape(record);
    }
    if (!fits || std::ranges::all_of(shapes, std::cref(fits))) {
      work(mine);
    } else {
      for (const auto& part :
           distribute_examples(data, all, inference.rank(), inference.ranks(), 1, batch_size, fits))
        work(part);
    }
  }
}

}  // namespace strain
