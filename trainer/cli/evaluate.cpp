#include <cmath>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/cli/commands.h"
#include "trainer/cli/evaluation.h"
#include "trainer/cli/inputs.h"
#include "trainer/cli/libtorch.h"
#include "trainer/cli/memory_check.h"
#include "trainer/cli/pretrained.h"
#include "trainer/memory/gpu_reserve.h"
#include "trainer/report/console.h"
#include "trainer/zero/warm_up.h"

namespace strain {

void evaluate(Job& job, const EvaluateFlags& flags) {
  const Console console(job);
  console.notes(flags.notes);
  const DeviceChoice choice = choose_device(job, flags.model.use_cpu);
  std::unique_ptr<Device> device;
  job.together([&] { device = start_computing(job, choice, flags.precision, /*tf32=*/false); });
  console.notes(vet_kernels(job, *device, flags.precision));
  Commits commits;
  const ModelPaths files = locate_model(job, flags.model, commits);

  std::unique_ptr<Pretrained> pretrained;
  job.together([&] {
    pretrained = std::make_unique<Pretrained>(files, flags.model, flags.data.recipe.task, flags.seed);
  });
  console.notes(pretrained->notes);
  const Model& model = pretrained->model;
  const Inputs inputs =
      load_inputs(job, flags.data, select_records(job, flags.data, /*training=*/false, commits),
                  pretrained->tokenizer, {model.dimensions.vocabulary, model.positions});
  const Plan plan = plan_inference(model.units, flags.precision, padding_for(device->is_gpu()));
  std::optional<Evaluator> evaluator;
  job.together([&] {
    evaluator.emplace(*inputs.held_out, flags.data.recipe, flags.evaluation, *pretrained, flags.seed);
  });
  console.notes(evaluator->notes());

  const std::unique_ptr<Communicator> communicator = connect(job, *device);
  warm_up_sums(job, *device, *communicator);
  const MemoryBudget budget = check_memory(job, *device, model, {.precision = flags.precision}, {},
                                           evaluator->batches(), !flags.no_memory_check);
  evaluator->keep_within(budget);
  std::optional<Parameters> parameters;
  job.together([&] {
    parameters.emplace(model.units, plan, *device, 0, pretrained->weights);
    reserve_for_activations(*device, flags.precision, budget.needs);
  });
  abort_on_failure(job, [&] {
    const Scores scores = evaluator->run(*parameters, *device, *communicator);
    job.together([&] {
      if (std::isfinite(loss_of(scores))) return;
      throw Error("{}: the model's loss is not finite. {}", flags.model.model_name_or_path,
                  flags.precision == DType::kFp16
                      ? "Evaluate without --fp16, whose range may be too small for it."
                      : "Its run has probably diverged: use an earlier checkpoint.");
    });
    nlohmann::ordered_json result;
    std::string line;
    for (const auto& [name, value] : scores) {
      result[name] = value;
      line += fmt::format("{} {:.4f}  ", name, value);
    }
    result["samples"] = inputs.held_out->size();
    flags.json ? console.say("{}", result.dump())
               : console.say("{}({} records)", line, inputs.held_out->size());
  });
}

}  // namespace strain
