#include "trainer/run/memory_estimate.h"

#include <numeric>

#include "runtime/error.h"
#include "trainer/config/resolve.h"
#include "trainer/ops/private_operators.h"
#include "trainer/pretrained/adapter.h"
#include "trainer/pretrained/definition.h"
#include "trainer/pretrained/wrapped_adapter.h"
#include "trainer/run/evaluation.h"
#include "trainer/run/sequence_sharing.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

struct PlannedModel {
  Model model;
  Generation generation;  // in an evaluation
};

// The weights are never downloaded, but if they are here they decide whether the head is tied. The tokenizer
// is needed only if the flags may have made the vocabulary larger than the configuration says.
PlannedModel read_model(Job& job, const TrainFlags& train) {
  const ModelFlags& flags = train.model;
  Commits commits;
  ModelPaths files{locate_config(job, flags, commits)};
  const std::filesystem::path folder = files.config.parent_path();
  const bool has_config = !files.config.empty();
  std::optional<TensorReader> weights;
  if (has_config && flags.config_name.empty() && has_weights(folder)) weights.emplace(folder);

  std::optional<Tokenizer> tokenizer;
  const NewTokens added = new_tokens(flags);
  const bool adds = !added.pad_token.empty() || !added.special_tokens.empty() || !added.tokens.empty();
  const auto at_hand = [&](const char* name) { return has_config && exists(folder / name); };
  if (adds || !flags.tokenizer_name.empty() ||
      (added.fills_missing_roles && std::ranges::any_of(kVocabularyFiles, at_hand))) {
    if ((flags.tokenizer_name + flags.model_name_or_path).empty())
      throw Error("tokens can only be added to a tokenizer. Give --tokenizer_name.");
    files.tokenizer = locate_tokenizer(job, flags, commits);
    tokenizer.emplace(files.tokenizer, added);
  }
  const Task* task = task_of(train.data.recipe);
  const auto adapter = flags.config_name.empty() ? locate_adapter(job, flags, commits) : std::nullopt;
  const auto stored = adapter ? std::make_shared<const StoredAdapter>(*adapter) : nullptr;
  files.adapter = adapter;
  ModelDefinition definition = define_model(files, with_vocabulary_of(stored.get(), flags), task,
                                            weights ? &*weights : nullptr, tokenizer ? &*tokenizer : nullptr);
  if (flags.adapter.use_peft) {
    const BaseModel base{.has_grown = definition.stored_tokens.has_value()};
    if (stored && definition.wrapper) pass_over_other_modules(*stored, /*trains=*/true, definition.model);
    attach_adapter(definition.model, base, flags.adapter, stored);
  }
  quantize_layers(definition.model, flags, definition.quantization, definition.weights.get());
  const auto choices =
      task != nullptr ? task->decoding_choices(train.data.recipe, train.evaluation) : std::nullopt;
  if (!choices) return {definition.model};
  const std::optional<Fields> generation = has_config ? generation_config(folder) : std::nullopt;
  return {definition.model,
          most_generated(resolve_decoding(*choices, definition.config, generation ? &*generation : nullptr,
                                          definition.model.dimensions.vocabulary))};
}

int64_t sequences_per_example(const Recipe& recipe) {
  return recipe.task != nullptr ? recipe.task->traits.sequences_per_example : 1;
}

// There is no data to look at, so this assumes the worst case: records of about the greatest length, with
// padding.
Scenario scenario_of(const PlanFlags& flags, const PlannedModel& planned, const Settings& settings) {
  const Model& model = planned.model;
  const TrainFlags& train = flags.train;
  const Recipe& recipe = train.data.recipe;
  const auto full = [&](int64_t records, int64_t target_length) {
    if (model.kind == ModelKind::kEncoderDecoder)
      return BatchShape::up_to(records, recipe.max_source_length, target_length);
    return BatchShape::up_to(records * sequences_per_example(recipe), recipe.length_within(model.positions));
  };
  check_sequence_sharing(model, settings);
  ops::allow_flash_attention(true);  // the plan is for GPUs of compute capability 8.0 or later
  ops::allow_grouped_gemm(true);     // not all of those have it, but it takes more memory
  return {settings,
          flags.world_size,
          backend_for(settings.precision, !train.model.use_cpu),
          full(settings.batch.micro_size, recipe.max_target_length),
          full(train.data.holds_out() ? train.evaluation.per_device_eval_batch_size : 0,
               recipe.val_max_target_length.value_or(recipe.max_target_length)),
          planned.generation};
}

}  // namespace

EstimatedRun estimate_run(Job& job, const PlanFlags& flags) {
  const PlannedModel planned = read_model(job, flags.train);
  const int64_t sequences = sequences_per_example(flags.train.data.recipe);
  const auto first_record_of = [&](const BatchShape& batch) {
    return BatchShape::of(std::min(batch.sequences, sequences), batch.source.longest, batch.target.longest);
  };
  const auto [settings, open] = resolve_asked(flags.train.engine, flags.world_size);
  const Scenario whole = scenario_of(flags, planned, settings);
  const BatchShape record = first_record_of(whole.training);
  PlanRequest request{whole, open, record, record, std::gcd(flags.world_size, flags.ranks_per_node)};
  request.whole.evaluation = first_record_of(whole.evaluation);
  return {planned.model, whole, request, sequences};
}

}  // namespace strain
