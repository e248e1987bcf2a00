#include "trainer/tasks/task.h"

#include <fmt/core.h>

#include <cmath>

#include "trainer/models/batch.h"

namespace strain {

Scores Task::score(const EvaluationPass& pass) const {
  Inference& inference = pass.inference;
  at::Tensor sums;
  double labels = 0;
  pass.for_each_batch([&](std::span<const int64_t> records) {
    if (records.empty()) return void(inference.run(nullptr));
    const Batch batch =
        make_batch(inference.model(), pass.data, records,
                   {.device = inference.device(), .draw = pass.seed, .loss = loss_and_hit_sums});
    const at::Tensor scores = inference.run(&batch);
    sums = sums.defined() ? sums.add(scores) : scores;
    for (const int64_t record : records)
      labels += static_cast<double>(pass.data.label_count(record, pass.seed));
  });
  std::array<double, 3> mine{0, 0, labels};
  if (sums.defined()) std::copy_n(sums.cpu().data_ptr<double>(), 2, mine.begin());
  const std::vector<double> all = inference.sum(mine);
  const double loss = all[0] / all[2];
  return {{"loss", loss}, {"perplexity", std::exp(loss)}, {"accuracy", all[1] / all[2]}};
}

std::string Task::describe(const Recipe& recipe) const {
  return fmt::format("{} tokens", recipe.max_seq_length.value_or(0));
}

}  // namespace strain
