#include "trainer/run/reference/for_evaluation.h"

#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/error.h"
#include "trainer/checkpoint/catalog.h"
#include "trainer/io/input_file.h"
#include "trainer/io/json_file.h"
#include "trainer/pretrained/quantization.h"
#include "trainer/report/console.h"
#include "trainer/report/log_file.h"
#include "trainer/run/abort_on_failure.h"
#include "trainer/run/folder/folder_files.h"
#include "trainer/run/inference_model.h"
#include "trainer/run/reference/reference_pass.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

std::string recorded_text(const nlohmann::json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

// Returns the recorded "inputs" of the job that began the latest run in a model's folder, as JSON text. It is
// empty unless that run was one of this task, from stored weights.
std::string first_inputs(const std::filesystem::path& model, std::string_view task) {
  const std::filesystem::path log = (is_checkpoint(model) ? model / ".." : model) / kStartsLog;
  if (model.empty() || !is_present(log)) return "";
  nlohmann::json inputs;
  std::istringstream lines(read_log(log));
  for (std::string line; std::getline(lines, line);) {
    const nlohmann::json start = parse_json(line);
    if (start.contains("inputs") && (inputs.is_null() || recorded_text(start, "resumed_from").empty()))
      inputs = start["inputs"];
  }
  const bool is_usable =
      recorded_text(inputs, "task") == task && !recorded_text(inputs, "model_name_or_path").empty();
  return is_usable ? inputs.dump() : "";
}

// Returns nothing if the evaluated model must be its own reference.
std::optional<ModelFlags> reference_flags(Job& job, const EvaluateFlags& flags, const Pretrained& evaluated) {
  const Recipe& recipe = flags.data.recipe;
  // The evaluated model's tokenizer makes the reference's vocabulary grow as it did in training.
  ModelFlags model = flags.model;
  model.tokenizer_name = evaluated.files.tokenizer;
  model.model_name_or_path = recipe.pairs.reference_model;
  model.model_revision = model.config_name = "";
  // A reference in another precision would add the quantization's error to every reward.
  if (const std::optional<Quantization> held = quantization_of(evaluated.model)) {
    model.load_in_4bit = true;
    model.quantization = *held;
  }
  if (!model.model_name_or_path.empty()) return model;

  const std::string recorded = job.ask_first_rank(
      [&] { return first_inputs(flags.model.model_name_or_path, recipe.task->traits.name); });
  if (recorded.empty() && evaluated.files.adapter && evaluated.files.adapter != evaluated.files.weights) {
    Console(job).note("the reference is the adapter's base model; --ref_model_name_or_path names another");
    model.model_name_or_path = evaluated.files.weights_name;
    model.model_revision = evaluated.files.weights_commit;
    return model;
  }
  if (recorded.empty()) {
    Console(job).note(
        "the model is its own reference, so its rewards are 0; --ref_model_name_or_path names another");
    return std::nullopt;
  }
  const nlohmann::json inputs = parse_json(recorded);
  model.model_name_or_path = recorded_text(inputs, "model_name_or_path");
  model.config_name = recorded_text(inputs, "config_name");
  if (const std::string revision = recorded_text(inputs, "model_revision"); revision != "main")
    model.model_revision = revision;
  const nlohmann::json overrides = inputs.value("config_overrides", nlohmann::json::object());
  for (const auto& [key, value] : overrides.items()) {
    if (value.is_string()) model.config_overrides.emplace_back(key, value.get<std::string>());
  }
  Console(job).note(fmt::format(
      "the reference is {}, which the model's run began with; --ref_model_name_or_path names another",
      model.model_name_or_path));
  return model;
}

}  // namespace

Reference reference_for_evaluation(Job& job, const EvaluateFlags& flags, const Pretrained& evaluated,
                                   const Dataset& data, const MemoryBudget& budget, Device& device,
                                   Communicator& communicator) {
  const Task* task = task_of(flags.data.recipe);
  Reference reference;
  if (!task->reference_loss()) return reference;
  std::unique_ptr<const Pretrained> other;
  if (const std::optional<ModelFlags> model = reference_flags(job, flags, evaluated)) {
    Commits commits;
    other = open_pretrained(job, *model, task, flags.seed, commits);
  }
  const Pretrained& pretrained = other ? *other : evaluated;
  const auto model = job.make_together([&] {
    if (pretrained.model.positions < evaluated.model.positions) {
      throw Error(
          "{}: the reference has fewer positions than the model. Give --ref_model_name_or_path the model "
          "that it was tuned from.",
          pretrained.config.origin());
    }
    return std::make_unique<InferenceModel>(pretrained, flags.precision, device, communicator);
  });
  ReferencePass pass(job, reference);
  pass.add(data, job.make_together([&] {
    return evaluation_batches(data, data.size(), flags.evaluation.per_device_eval_batch_size,
                              budget.scoring_fits, job.self().rank, job.self().size);
  }));
  abort_on_failure(job, [&] {
    while (pass.examples_left() > 0) pass.advance(model->inference(), task->reference_loss());
  });
  return reference;
}

}  // namespace strain
