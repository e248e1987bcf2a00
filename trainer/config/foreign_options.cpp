#include "trainer/config/foreign_options.h"

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

constexpr const char* kAlready = "strain already works that way";
constexpr const char* kOff = "false 0.0";
constexpr const char* kOnlyAdamW = "strain's only optimizer is AdamW";
constexpr const char* kOnlyCrossEntropy = "strain's loss for tokens and classes is plain cross-entropy";
constexpr const char* kOnlyPlainDpo =
    "strain's DPO has a fixed reference, and only the losses of --loss_type";
constexpr const char* kNoPrediction =
    "After training, score a test set with strain evaluate, or get predictions from strain generate";

// clang-format off
constexpr std::array kForeignOptions = std::to_array<ForeignOption>({
  // No value of these flags can change the result.
  {"trust_remote_code", "*", "strain runs no code from a model's folder", "", kWithModel},
  {"trackio_space_id trackio_bucket_id trackio_static_space_id", "*", "strain does not report to trackio", ""},
  {"log_level log_level_replica log_on_each_node logging_nan_inf_filter skip_memory_metrics "
   "include_num_input_tokens_seen include_tokens_per_second", "*", "strain's log has a fixed format", ""},
  {"restore_callback_states_from_checkpoint", "*", "strain has no callbacks", ""},
  {"dataloader_num_workers dataloader_pin_memory no_dataloader_pin_memory dataloader_persistent_workers "
   "dataloader_prefetch_factor dataloader_multiprocessing_context dataloader_in_order streaming dataset_streaming "
   "remove_unused_columns no_remove_unused_columns length_column_name pad_to_max_length pad_to_multiple_of "
   "padding_free use_fast_tokenizer", "*", "strain has its own data loader and tokenizer", ""},
  {"ddp_find_unused_parameters ddp_bucket_cap_mb ddp_broadcast_buffers ddp_static_graph ddp_backend "
   "local_rank ignore_bias_buffers", "*", "strain finds its ranks and runs its collectives itself", ""},
  {"torch_compile torch_compile_backend torch_compile_mode use_liger_kernel liger_kernel_config use_cache "
   "attn_implementation low_cpu_mem_usage torch_empty_cache_steps gradient_checkpointing_kwargs "
   "activation_checkpointing_kwargs eval_accumulation_steps eval_do_concat_batches eval_use_gather_object "
   "batch_eval_metrics prediction_loss_only", "*", "strain has its own kernels and training loop", ""},
  {"hub_model_id hub_private_repo hub_strategy hub_always_push hub_revision", "*", "strain uploads nothing to the hub", ""},

  // The model.
  {"bf16_full_eval fp16_full_eval", kOff, kAlready, "strain evaluates in the same precision that it trains in"},
  {"use_dora", "false", kAlready, "strain's adapters are plain LoRA; it has no DoRA"},
  {"load_in_8bit", "false", kAlready, "strain has no 8-bit weights. Use --load_in_4bit", kWithModel},
  {"bnb_4bit_quant_storage", "*", "strain shards 4-bit weights as bytes", "", kWithModel},
  {"model_init_kwargs", "", "", "Use --config_overrides to change config.json, and --bf16 or --fp16 for the precision", kTrain},
  {"resize_position_embeddings", "", "", "strain keeps the number of positions that the model has"},
  {"cache_dir", "", "", "Set HF_HUB_CACHE to the folder for downloads", kWithModel},
  {"token hub_token use_auth_token", "", "", "Put the token in the variable HF_TOKEN", kWithModel},

  // The data.
  {"dataset_text_field", "text", kAlready, "For the task sft, name the column \"text\". For other tasks, use --text_column"},
  {"test_split_size", "", "", "Use --validation_split_percentage, which takes a percentage: 10 for a tenth", kTrain},
  {"datasets", "", "", "Describe the mixture in a recipe, and give that to --config"},
  {"dataset_kwargs", "*", "strain sees from a record's columns how to prepare it", ""},
  {"packing_strategy", "bfd ffd", "strain packs whole examples, longest first", "--packing has one strategy, which never splits an example between sequences"},
  {"eval_packing", "false", kAlready, "strain never packs held-out examples"},
  {"shuffle_dataset", "false", "strain shuffles during training unless --no_shuffle is given",
   "strain shuffles during training unless --no_shuffle is given, but not before it packs or splits the data"},
  {"data_seed", "", "", "--seed sets the order of the data, and also seeds dropout and random weights"},
  {"train_sampling_strategy", "random", kAlready, "strain samples at random, or in file order with --no_shuffle"},
  {"group_by_length sortish_sampler", kOff, kAlready, "strain does not group examples by length; its batches have no padding"},
  {"dataloader_drop_last", kOff, kAlready, "strain always trains on an epoch's last, short batch"},
  {"lang forced_bos_token", "", "", "strain has no models that take a language token, such as mBART"},

  // The loss and the optimizer.
  {"do_train", "true", "strain train always trains", "To evaluate without training, use strain evaluate", kTrain},
  {"label_smoothing_factor", kOff, kAlready, kOnlyCrossEntropy},
  {"label_smoothing use_weighting sync_ref_model", kOff, kAlready, kOnlyPlainDpo},
  {"f_divergence_type", "reverse_kl", kAlready, kOnlyPlainDpo},
  {"ld_alpha f_alpha_divergence_coef discopop_tau ref_model_mixup_alpha ref_model_sync_steps", "", "", kOnlyPlainDpo},
  {"precompute_ref_log_probs precompute_ref_batch_size", "*", "strain always computes DPO's reference ahead", ""},
  {"label_names", "", "", "The task decides what the labels are"},
  {"completion_only_loss", "", "", "By default the task sft learns only the completion. With --assistant_only_loss false "
   "it learns every token"},
  {"average_tokens_across_devices", "true", kAlready, "strain always averages the loss over the tokens of all ranks"},
  {"ignore_pad_token_for_loss", "true", kAlready, "strain never counts padding in the loss"},
  {"adafactor", kOff, kAlready, kOnlyAdamW},
  {"optim_args optim_target_modules", "", "", kOnlyAdamW},

  // Memory and parallelism.
  {"auto_find_batch_size", kOff, kAlready, "Remove it: strain already splits a batch that does not fit into several passes"},
  {"fsdp fsdp_config", "", "", "strain shards with ZeRO: --zero_stage 3 corresponds to full_shard, and 2 to shard_grad_op"},
  {"parallelism_config", "", "", "Use --zero_shard_size and --sequence_parallel_size; strain has no tensor or pipeline parallelism"},
  {"accelerator_config", "", "", "strain does not use Accelerate"},

  // Evaluation and logging.
  {"do_eval", "true", "strain evaluate always evaluates", "strain evaluate always evaluates", kEvaluate},
  {"do_predict", kOff, kAlready, kNoPrediction},
  {"test_file max_predict_samples", "", "", kNoPrediction},
  {"eval_delay", kOff, kAlready, "strain follows --eval_strategy from the start of the run"},
  {"include_for_metrics", "", "", "Each task has a fixed set of metrics"},
  {"generation_config", "", "", "strain reads the model's generation_config.json. Override it with flags such as --num_beams"},
  {"logging_strategy", "steps", kAlready, "strain logs by steps; --logging_steps sets the interval"},
  {"debug", "", "", "strain has no debug modes"},

  // Checkpoints and the finished model.
  {"save_safetensors", "true", kAlready, "strain saves models only as safetensors"},
  {"save_on_each_node", "false", kAlready, "All ranks write one checkpoint together, so all nodes must share the output folder"},
  {"enable_jit_checkpoint", kOff, "strain always saves a checkpoint on SIGTERM", "Remove it: strain always saves a checkpoint on SIGTERM"},
  {"ignore_data_skip", "false", kAlready, "A resumed run always continues from its place in the data"},
  {"push_to_hub", kOff, kAlready, "Upload the output folder after the run, or use --export_to for S3"},
});
// clang-format on

}  // namespace

std::span<const ForeignOption> foreign_options() { return kForeignOptions; }

bool ForeignOption::accepts(const std::string& value) const {
  return std::ranges::any_of(split(harmless), [&](const std::string& word) {
    const bool same_boolean = (word == "true" || word == "false") && to_boolean(word) == to_boolean(value);
    return word == "*" || word == ascii_lower_case(value) || same_boolean;
  });
}

void ForeignOption::check(const Given& given, std::vector<std::string>& notes) const {
  if (!accepts(given.text)) {
    throw Error("{}", refusal(given.text == "true" ? given.flag : given.flag + ' ' + excerpt(given.text)));
  }
  const std::string ending = fmt::format(": no effect; {}", remark);
  const auto same =
      std::ranges::find_if(notes, [&](const std::string& note) { return note.ends_with(ending); });
  if (same == notes.end()) {
    notes.push_back(given.flag + ending);
  } else {
    same->insert(same->size() - ending.size(), ", " + given.flag);
  }
}

std::string ForeignOption::refusal(std::string_view what) const {
  return fmt::format("{} is not supported. {}.", what, remedy);
}

}  // namespace strain::config
