#include <cmath>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/cli/commands.h"
#include "trainer/memory/gpu_reserve.h"
#include "trainer/report/console.h"
#include "trainer/run/abort_on_failure.h"
#include "trainer/run/datasets.h"
#include "trainer/run/evaluation.h"
#include "trainer/run/found_labels.h"
#include "trainer/run/inference_model.h"
#include "trainer/run/libtorch.h"
#include "trainer/run/memory_check.h"
#include "trainer/run/reference/for_evaluation.h"
#include "trainer/tasks/tasks.h"
#include "trainer/zero/warm_up.h"

namespace strain {
namespace {

void require_finite_loss(const Scores& scores, const EvaluateFlags& flags) {
  if (std::isfinite(loss_of(scores))) return;
  throw Error("{}: the model's loss is not finite. {}", flags.model.model_name_or_path,
              flags.precision == DType::kFp16
                  ? "Evaluate without --fp16, whose range may be too small for it."
                  : "Its run has probably diverged: use an earlier checkpoint.");
}

std::string scores_text(const Scores& scores, int64_t example_count, bool as_json) {
  nlohmann::ordered_json json;
  std::string line;
  for (const auto& [name, value] : scores) {
    json[name] = value;
    line += fmt::format("{} {:.4f}  ", name, value);
  }
  json["samples"] = example_count;
  return as_json ? json.dump() : fmt::format("{}({} records)", line, example_count);
}

}  // namespace

void evaluate(Job& job, const EvaluateFlags& flags) {
  const Console console(job);
  console.notes(flags.notes);
  const auto device = open_compute_device(job, flags.model.use_cpu, flags.precision);
  Commits commits;
  const ModelFlags model_flags = with_found_labels(job, flags.model, flags.data, /*training=*/false, commits);
  const auto pretrained = open_pretrained(job, model_flags, task_of(flags.data.recipe), flags.seed, commits);
  const DataSelection records = select_records(job, flags.data, /*training=*/false, commits);
  const Datasets data = load_datasets(job, flags.data, records, pretrained->tokenizer, pretrained->model);
  Reference reference;
  const Evaluator evaluator(job, *data.held_out, flags.data.recipe, flags.evaluation, *pretrained, flags.seed,
                            reference, data.held_out_parts);

  const std::unique_ptr<Communicator> communicator = connect(job, *device);
  warm_up_sums(job, *device, *communicator);
  const MemoryBudget budget =
      check_memory(job, measure_job_memory(job, *device, flags.precision), pretrained->model,
                   {.precision = flags.precision}, {}, evaluator.batches(), !flags.no_memory_check);
  reference =
      reference_for_evaluation(job, flags, *pretrained, *data.held_out, budget, *device, *communicator);
  const auto model = job.make_together([&] {
    auto loaded = std::make_unique<InferenceModel>(*pretrained, flags.precision, *device, *communicator);
    reserve_for_activations(*device, flags.precision, budget.needs);
    return loaded;
  });
  abort_on_failure(job, [&] {
    const Scores scores = evaluator.evaluate(model->inference(), budget);
    job.together([&] { require_finite_loss(scores, flags); });
    console.say("{}", scores_text(scores, data.held_out->size(), flags.json));
  });
}

}  // namespace strain
