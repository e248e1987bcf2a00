#include <nlohmann/json.hpp>

#include "trainer/cli/commands.h"
#include "trainer/cli/evaluation.h"
#include "trainer/cli/inputs.h"
#include "trainer/cli/libtorch.h"
#include "trainer/cli/pretrained.h"
#include "trainer/report/console.h"

namespace strain {

void evaluate(Job& job, const EvaluateFlags& flags) {
  const Console console(job);
  console.notes(flags.notes);
  std::unique_ptr<Device> device;
  job.together([&] { device = start_computing(job, flags.model.use_cpu, flags.precision, /*tf32=*/false); });
  console.notes(vet_kernels(job, *device, flags.precision));
  const ModelPaths files = locate_model(job, flags.model);

  std::unique_ptr<Pretrained> pretrained;
  job.together([&] {
    pretrained = std::make_unique<Pretrained>(files, flags.model, flags.data.recipe.task, flags.seed);
  });
  console.notes(pretrained->notes);
  const Model& model = pretrained->model;
  const Inputs inputs =
      load_inputs(job, flags.data, pretrained->tokenizer, {model.dimensions.vocabulary, model.positions},
                  /*training=*/false);
  const Plan plan = plan_inference(model.units, flags.precision);
  std::optional<Evaluator> evaluator;
  std::optional<Parameters> parameters;
  job.together([&] {
    evaluator.emplace(*inputs.held_out, flags.data.recipe, flags.evaluation, *pretrained, flags.seed);
    parameters.emplace(model.units, plan, *device, 0, pretrained->weights);
  });
  console.notes(evaluator->notes());

  const std::unique_ptr<Communicator> communicator = connect(job, *device);
  abort_on_failure(job, [&] {
    nlohmann::ordered_json result;
    std::string line;
    for (const auto& [name, value] : evaluator->run(*parameters, *device, *communicator)) {
      result[name] = value;
      line += fmt::format("{} {:.4f}  ", name, value);
    }
    result["samples"] = inputs.held_out->size();
    flags.json ? console.say("{}", result.dump())
               : console.say("{}({} records)", line, inputs.held_out->size());
  });
}

}  // namespace strain
