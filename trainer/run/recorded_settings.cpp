#include "trainer/run/recorded_settings.h"

#include <array>

#include "posix/environment.h"
#include "trainer/config/words.h"
#include "trainer/run/adapter_settings.h"

namespace strain {
namespace {

using Json = nlohmann::ordered_json;

Json model_inputs(const ModelFlags& model) {
  Json overrides = Json::object();
  for (const auto& [key, value] : model.config_overrides) overrides[key] = value;
  return {{"model_name_or_path", model.model_name_or_path},
          {"model_revision", model.model_revision.empty() ? "main" : model.model_revision},
          {"config_name", model.config_name},
          {"tokenizer_name", model.tokenizer_name},
          {"model_type", model.model_type},
          {"config_overrides", overrides},
          {"load_in_4bit", model.load_in_4bit == true},
          {"bnb_4bit_quant_type", name_of(model.quantization.type)},
          {"use_bnb_nested_quant", model.quantization.nested},
          {"pad_token", model.pad_token},
          {"eos_token", model.eos_token},
          {"add_special_tokens", model.special_tokens},
          {"add_tokens", model.tokens}};
}

Json mixture_inputs(const Mixture& mixture) {
  if (mixture.parts.empty()) return {};
  constexpr std::array kForms{"datasets", "dataset_mixture",
                              "dataset_mixer"};  // in the order of Mixture::Sharing
  Json parts = Json::object();
  for (const MixturePart& part : mixture.parts) {
    parts[part.name] = {{"path", part.dataset_name},    {"name", part.config_name},
                        {"split", part.split},          {"data_dir", part.data_dir},
                        {"data_files", part.files},     {"columns", part.columns},
                        {"share", or_null(part.share)}, {"held_out", part.is_held_out}};
  }
  return {{"form", kForms.at(static_cast<size_t>(mixture.sharing))},
          {"parts", parts},
          {"test_split_size", or_null(mixture.test_size)},
          {"seed", mixture.seed}};
}

Json data_inputs(const DataFlags& data) {
  const Recipe& recipe = data.recipe;
  return {{"task", recipe.task->traits.name},
          {"train_file", data.train_files},
          {"validation_file", data.validation_files},
          {"dataset_name", data.dataset_name},
          {"dataset_config_name", data.dataset_config_name},
          {"dataset_revision", data.dataset_revision.empty() ? "main" : data.dataset_revision},
          {"dataset_train_split", data.dataset_train_split},
          {"dataset_test_split", data.dataset_test_split},
          {"mixture", mixture_inputs(data.mixture)},
          {"validation_split_percentage", data.held_out_percent()},
          {"max_train_samples", or_null(data.max_train_samples)},
          {"max_eval_samples", or_null(data.max_eval_samples)},
          {"text_column", recipe.text_column},
          {"summary_column", recipe.summary_column},
          {"source_lang", recipe.source_lang},
          {"target_lang", recipe.target_lang},
          {"source_prefix", recipe.source_prefix},
          {"max_source_length", recipe.max_source_length},
          {"max_target_length", recipe.max_target_length},
          {"val_max_target_length", or_null(recipe.val_max_target_length)},
          {"max_seq_length", or_null(recipe.max_seq_length)},
          {"line_by_line", recipe.line_by_line},
          {"keep_linebreaks", recipe.keeps_line_breaks()},
          {"mlm_probability", recipe.mlm_probability},
          {"separate_documents", recipe.separate_documents},
          {"chat_template", recipe.chat_template},
          {"chat_template_date", recipe.chat_date},
          {"assistant_only_loss", recipe.assistant_only_loss},
          {"ignore_columns", recipe.ignore_columns},
          {"packing", recipe.packing}};
}

Json task_inputs(const Recipe& recipe) {
  const PairSettings& pairs = recipe.pairs;
  const ClassificationSettings& labels = recipe.classification;
  return {{"beta", pairs.beta},
          {"loss_type", pairs.loss_types},
          {"loss_weights", pairs.loss_weights},
          {"max_prompt_length", or_null(pairs.max_prompt_length)},
          {"truncation_mode", pairs.keeps_end ? "keep_end" : "keep_start"},
          {"disable_dropout", pairs.disable_dropout},
          {"center_rewards_coefficient", pairs.center_rewards_coefficient},
          {"label_column", labels.label_column},
          {"text_column_names", labels.text_columns},
          {"text_column_delimiter", labels.text_column_delimiter},
          {"problem_type", labels.problem ? Json(name_of(*labels.problem)) : Json()}};
}

Json optimizer_settings(const Settings& settings, int64_t total_steps) {
  const AdamSettings& adam = settings.adam;
  const PeakRate peak = peak_of(settings.schedule, total_steps);
  return {{"optimizer", adam.decoupled ? "AdamW" : "Adam"},
          {"adam_beta1", settings.betas(peak.update).first},
          {"adam_beta2", settings.betas(peak.update).second},
          {"adam_epsilon", adam.epsilon},
          {"bias_correction", adam.bias_correction},
          {"weight_decay", adam.weight_decay},
          {"decay_all_parameters", adam.decay_everything},
          {"max_grad_norm", settings.max_grad_norm},
          {"schedule", settings.schedule_name},
          {"warmup_steps", peak.update - 1},
          {"first_learning_rate", settings.schedule(1, total_steps)},
          {"peak_learning_rate", peak.rate},
          {"last_learning_rate", settings.schedule(total_steps, total_steps)}};
}

Json loss_scale_settings(const Settings& settings) {
  if (settings.precision != DType::kFp16) return {{"initial_loss_scale", 1.0}};
  const LossScaleSettings& scale = settings.loss_scale;
  return {{"initial_loss_scale", scale.initial},
          {"dynamic_loss_scale", scale.dynamic},
          {"loss_scale_window", scale.window},
          {"hysteresis", scale.hysteresis},
          {"consecutive_hysteresis", scale.consecutive_hysteresis},
          {"min_loss_scale", scale.minimum}};
}

Json evaluation_settings(const TrainFlags& flags) {
  const DecodingChoices& decoding = flags.evaluation.decoding;
  return {{"do_eval", flags.data.holds_out() && flags.data.may_evaluate},
          {"eval_strategy", kStrategyNames.at(static_cast<size_t>(flags.eval_strategy))},
          {"eval_steps", flags.eval_steps.value_or(flags.report.logging_steps)},
          {"eval_on_start", flags.eval_on_start},
          {"per_device_eval_batch_size", flags.evaluation.per_device_eval_batch_size},
          {"predict_with_generate", flags.evaluation.predict_with_generate == true},
          {"max_new_tokens", or_null(decoding.max_new_tokens)},
          {"generation_max_length", or_null(decoding.max_length)},
          {"min_new_tokens", or_null(decoding.min_new_tokens)},
          {"min_length", or_null(decoding.min_length)},
          {"num_beams", or_null(decoding.num_beams)},
          {"length_penalty", or_null(decoding.length_penalty)},
          {"early_stopping", or_null(decoding.early_stopping)},
          {"no_repeat_ngram_size", or_null(decoding.no_repeat_ngram_size)},
          {"repetition_penalty", or_null(decoding.repetition_penalty)},
          {"do_sample", or_null(decoding.do_sample)},
          {"temperature", or_null(decoding.temperature)},
          {"top_k", or_null(decoding.top_k)},
          {"top_p", or_null(decoding.top_p)}};
}

Json output_settings(const TrainFlags& flags) {
  const CheckpointFlags& saving = flags.checkpoints;
  return {{"logging_steps", flags.report.logging_steps},
          {"save_strategy", kStrategyNames.at(static_cast<size_t>(saving.save_strategy))},
          {"save_steps", saving.save_steps},
          {"save_minutes", or_null(saving.save_minutes)},
          {"save_total_limit", or_null(saving.save_total_limit)},
          {"save_only_model", saving.save_only_model},
          {"load_best_model_at_end", saving.best.load_at_end},
          {"metric_for_best_model", saving.best.metric},
          {"greater_is_better", or_null(saving.best.greater_is_better)},
          {"early_stopping_patience", or_null(saving.best.patience)},
          {"early_stopping_threshold", saving.best.threshold},
          {"accept_changes", saving.accept_changes},
          {"overwrite_output_dir", saving.overwrite_output_dir},
          {"export_to", saving.export_to}};
}

}  // namespace

// Beyond 100,000 updates only some are looked at, so that a very long run starts quickly.
PeakRate peak_of(const Schedule& schedule, int64_t total_steps) {
  PeakRate peak;
  for (int64_t update = 1; update <= total_steps; update += 1 + update / 100'000) {
    if (const double rate = schedule(update, total_steps); rate > peak.rate) peak = {rate, update};
  }
  return peak;
}

Json recorded_inputs(const TrainFlags& flags) {
  Json inputs = model_inputs(flags.model);
  inputs.update(recorded_adapter(flags.model.adapter));
  inputs.update(data_inputs(flags.data));
  inputs.update(task_inputs(flags.data.recipe));
  inputs.update(
      {{"deepspeed", flags.engine.deepspeed}, {"seed", flags.seed}, {"no_shuffle", flags.no_shuffle}});
  inputs["config"] = flags.recipe_file;
  return inputs;
}

Json recorded_settings(const TrainFlags& flags, const Settings& settings, int64_t total_steps) {
  Json all{{"precision", name_of(settings.precision)},
           {"tf32", settings.tf32},
           {"full_determinism", settings.deterministic},
           {"plain_kernels", environment_variable("STRAIN_PLAIN_KERNELS")},
           {"gradient_checkpointing", settings.activations.recomputed_layers > 0},
           {"recompute_layers", settings.activations.recomputed_layers},
           {"activation_offloading", settings.activations.offload},
           {"sequence_parallel_size", settings.activations.sequence_ranks},
           {"zero_stage", settings.zero.stage},
           {"zero_shard_size", settings.zero.shard_size ? Json(*settings.zero.shard_size) : Json()},
           {"offload_optimizer", config::name_of(settings.zero.optimizer)},
           {"offload_param", config::name_of(settings.zero.parameters)},
           {"communication_data_type", name_of(settings.communication_dtype.value_or(settings.precision))},
           {"per_device_train_batch_size", settings.batch.micro_size},
           {"gradient_accumulation_steps", settings.batch.accumulation},
           {"train_batch_size", settings.batch.global_size},
           {"num_train_epochs", flags.max_steps ? Json() : Json(flags.num_train_epochs)},
           {"max_steps", total_steps},
           {"neftune_noise_alpha", flags.neftune_noise_alpha},
           {"router_aux_loss_coef", or_null(flags.router_aux_loss_coef)}};
  const CosineShape& cosine = flags.engine.cosine;
  all["lr_scheduler_kwargs"] = {{"min_lr", or_null(cosine.min_lr)},
                                {"min_lr_rate", or_null(cosine.min_lr_rate)},
                                {"num_cycles", or_null(cosine.num_cycles)}};
  for (const Json& part : {optimizer_settings(settings, total_steps), loss_scale_settings(settings),
                           evaluation_settings(flags), output_settings(flags)})
    all.update(part);
  return all;
}

}  // namespace strain
