#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/config/options.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

constexpr const char* kAlready = "that is how strain runs";
constexpr const char* kRemove = "Remove the flag";

// clang-format off
constexpr std::array kForeignOptions = std::to_array<ForeignOption>({
  {"trust_remote_code", "*", "strain runs no code from a model's folder", "", kWithModel},
  {"do_train", "true", "strain train always trains", "Use strain evaluate", kTrain},
  {"do_eval", "true", "strain evaluate always evaluates", kRemove, kEvaluate},
  {"trackio_space_id trackio_bucket_id trackio_static_space_id", "*", "strain does not report to trackio", ""},
  {"log_level log_level_replica log_on_each_node logging_nan_inf_filter skip_memory_metrics "
   "include_num_input_tokens_seen include_tokens_per_second", "*", "strain has one form of log", ""},
  {"restore_callback_states_from_checkpoint", "*", "strain has no callbacks", ""},
  {"dataloader_num_workers dataloader_pin_memory no_dataloader_pin_memory dataloader_persistent_workers "
   "dataloader_prefetch_factor dataloader_multiprocessing_context dataloader_in_order streaming "
   "remove_unused_columns no_remove_unused_columns length_column_name pad_to_max_length "
   "use_fast_tokenizer", "*", "strain has its own data loader and tokenizer", ""},
  {"ddp_find_unused_parameters ddp_bucket_cap_mb ddp_broadcast_buffers ddp_static_graph ddp_backend "
   "local_rank", "*", "strain finds its ranks and runs its collectives itself", ""},
  {"torch_compile torch_compile_backend torch_compile_mode use_liger_kernel liger_kernel_config use_cache "
   "torch_empty_cache_steps gradient_checkpointing_kwargs activation_checkpointing_kwargs "
   "eval_accumulation_steps eval_do_concat_batches eval_use_gather_object batch_eval_metrics "
   "prediction_loss_only", "*", "strain has its own kernels and loops", ""},
  {"hub_model_id hub_private_repo hub_strategy hub_always_push hub_revision", "*", "nothing is uploaded", ""},
  {"metric_for_best_model greater_is_better", "*", "the last model is the one saved", ""},

  {"average_tokens_across_devices ignore_pad_token_for_loss save_safetensors", "true", kAlready, kRemove},
  {"auto_find_batch_size bf16_full_eval fp16_full_eval dataloader_drop_last do_predict enable_jit_checkpoint "
   "group_by_length sortish_sampler load_best_model_at_end push_to_hub adafactor "
   "label_smoothing_factor eval_delay", "false 0.0", kAlready, kRemove},
  {"save_only_model save_on_each_node ignore_data_skip", "false", kAlready, kRemove},
  {"optim", "adamw_torch adamw_torch_fused", "the optimizer is strain's own AdamW", "Remove the flag to use AdamW"},
  {"logging_strategy", "steps", kAlready, "Use --logging_steps"},
  {"train_sampling_strategy", "random", kAlready, "Remove the flag; --no_shuffle reads in file order"},
  {"data_seed", "", "", "Use --seed"},
  {"fsdp fsdp_config parallelism_config accelerator_config", "", "", "Use --zero_stage to shard"},
  {"cache_dir", "", "", "Set HF_HOME", kWithModel},
  {"token hub_token", "", "", "Set HF_TOKEN", kWithModel},
  {"lr_scheduler_kwargs optim_args optim_target_modules neftune_noise_alpha include_for_metrics label_names debug "
   "test_file max_predict_samples lang forced_bos_token resize_position_embeddings "
   "generation_config", "", "", kRemove},
});
// clang-format on

}  // namespace

std::span<const ForeignOption> foreign_options() { return kForeignOptions; }

void accept(const ForeignOption& option, const Given& given, std::vector<std::string>& notes) {
  const auto matches = [&](const std::string& word) {
    const bool same_truth = (word == "true" || word == "false") && to_boolean(word) == to_boolean(given.text);
    return word == "*" || word == ascii_lower_case(given.text) || same_truth;
  };
  if (std::ranges::none_of(split(option.harmless), matches)) {
    // Where no value would do, the value is beside the point, and it may be a secret.
    const bool show_value = *option.harmless != '\0' && given.text != "true";
    throw Error("{}{} is not built. {}.", given.flag, show_value ? ' ' + excerpt(given.text) : "",
                option.remedy);
  }
  const std::string ending = fmt::format(": no effect; {}", option.remark);
  const auto same =
      std::ranges::find_if(notes, [&](const std::string& note) { return note.ends_with(ending); });
  if (same == notes.end()) {
    notes.push_back(given.flag + ending);
  } else {
    same->insert(same->size() - ending.size(), ", " + given.flag);
  }
}

}  // namespace strain::config
