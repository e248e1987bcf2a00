#include "trainer/tasks/task.h"

#include <ATen/ops/stack.h>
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
    const Batch batch = make_batch(inference.model(), pass.data, records,
                                   {.device = inference.device(),
                                    .group = inference.group(),
                                    .draw = pass.seed,
                                    .loss = loss_and_hit_sums});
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

Scores Task::score_as_in_training(const EvaluationPass& pass) const {
  Inference& inference = pass.inference;
  const std::vector<std::string> names = metric_names(inference.model());
  const BatchOptions options{.device = inference.device(),
                             .group = inference.group(),
                             .draw = pass.seed,
                             .loss = loss({*pass.recipe, inference.model(), pass.reference})};
  // The whole pass counts as one step, so the batches' shares add up to means.
  StepCounts counts{.records = pass.example_count};
  for (int64_t index = 0; index < pass.example_count; ++index)
    counts.labels += pass.data.label_count(pass.record(index), pass.seed);

  at::Tensor sums;
  pass.for_each_batch([&](std::span<const int64_t> records) {
    if (records.empty()) return void(inference.run(nullptr));
    Batch batch = make_batch(inference.model(), pass.data, records, options);
    batch.step = counts;
    std::vector<at::Tensor> terms{inference.run(&batch)};
    for (const std::string& name : names) terms.push_back(inference.named_sum(name));
    sums = sums.defined() ? sums.add(at::stack(terms)) : at::stack(terms);
  });
  std::vector<double> mine(1 + names.size());
  if (sums.defined()) std::copy_n(sums.cpu().data_ptr<double>(), mine.size(), mine.begin());
  const std::vector<double> all = inference.sum(mine);
  Scores scores{{"loss", all[0]}};
  for (size_t i = 0; i < names.size(); ++i) scores.emplace_back(names[i], all[1 + i]);
  return scores;
}

std::string Task::describe(const Recipe& recipe) const {
  return fmt::format("{} tokens", recipe.max_seq_length.value_or(0));
}

}  // namespace strain
