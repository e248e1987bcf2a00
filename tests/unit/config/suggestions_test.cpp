// A suggestion must never do harm if the user follows it.
#include "tests/support/catch.h"
#include "tests/unit/config/command.h"
#include "trainer/config/words.h"

namespace strain::test {
namespace {

using Answers = std::vector<std::pair<std::string, std::string>>;

// Returns the error that these flags cause, or else their notes.
std::string answer_to(const std::string& flags) {
  std::string notes;
  const std::string error = error_of([&] { notes = lines(train(flags).notes); });
  return error + notes;
}

TEST_CASE("a flag of transformers or TRL that strain lacks is answered with what strain has instead") {
  for (const auto& [flags, answer] : Answers{
           {"--use_dora", "it has no DoRA"},
           {"--load_in_8bit", "Use --load_in_4bit"},
           {"--dataset_text_field body", "name the column \"text\""},
           {"--test_split_size 0.1", "takes a percentage"},
           {"--eval_packing", "never packs held-out examples"},
           {"--packing_strategy wrapped", "one strategy"},
           {"--shuffle_dataset", "shuffles during training"},
           {"--completion_only_loss false", "--assistant_only_loss false"},
           {"--loss_type dft", "cross-entropy"},
           {"--optim lion", "only optimizer is AdamW"},
           {"--label_smoothing_factor 0.1", "cross-entropy"},
           {"--push_to_hub", "Upload the output folder"},
           {"--do_predict", "strain generate"},
           {"--test_file t", "strain evaluate"},
           {"--use_auth_token", "HF_TOKEN"},
           {"--cache_dir c", "HF_HUB_CACHE"},
       }) {
    INFO(flags);
    CHECK_THROWS_WITH(train(flags), has(config::split(flags).front()) && has("is not supported. ") &&
                                        has(answer) && !has("Did you mean") && !has("Remove") && !has("\n"));
  }
  CHECK_THROWS_WITH(parse("export a b --bf16"), has("is not for strain export") && !has("Remove"));
}

TEST_CASE("a flag of transformers or TRL that cannot change the result is accepted with a note") {
  for (const char* flags :
       {"--dtype float32", "--attn_implementation flash_attention_2", "--use_dora false", "--padding_free",
        "--loss_type nll", "--dataset_streaming", "--low_cpu_mem_usage"}) {
    INFO(flags);
    CHECK_THAT(lines(train(flags).notes), has("no effect"));
  }
}

TEST_CASE("every flag of TRL and of the example scripts is known, and only two are simply to be removed") {
  // These are the fields of TRL 1.20's ModelConfig, SFTConfig, ScriptArguments and DatasetMixtureConfig, of
  // Seq2SeqTrainingArguments, and of run_clm.py, run_mlm.py and run_summarization.py. The test of
  // TrainingArguments is in reference_test.cpp.
  for (const std::string& name : config::split(
           "activation_offloading assistant_only_loss attn_implementation bf16 block_size "
           "bnb_4bit_quant_storage bnb_4bit_quant_type cache_dir chat_template_path completion_only_loss "
           "config_name config_overrides dataset_config dataset_config_name dataset_kwargs dataset_name "
           "dataset_num_proc dataset_streaming dataset_test_split dataset_text_field dataset_train_split "
           "datasets dtype eos_token eval_packing forced_bos_token generation_config "
           "generation_max_length generation_num_beams gradient_checkpointing ignore_bias_buffers "
           "ignore_pad_token_for_loss keep_linebreaks lang learning_rate line_by_line load_in_4bit "
           "load_in_8bit logging_steps lora_alpha lora_dropout lora_modules_to_save lora_r "
           "lora_target_modules lora_target_parameters lora_task_type loss_type low_cpu_mem_usage "
           "lr_scheduler_kwargs max_eval_samples max_length max_predict_samples max_seq_length "
           "max_source_length max_target_length max_train_samples mlm_probability model_init_kwargs "
           "model_name_or_path model_revision model_type num_beams overwrite_cache packing "
           "packing_strategy pad_to_max_length pad_to_multiple_of pad_token padding_free "
           "predict_with_generate preprocessing_num_workers resize_position_embeddings "
           "router_aux_loss_coef shuffle_dataset sortish_sampler source_prefix streaming summary_column "
           "test_file test_split_size text_column token tokenizer_name torch_dtype "
           "torch_empty_cache_steps train_file truncation_mode trust_remote_code use_auth_token "
           "use_bnb_nested_quant use_dora use_fast_tokenizer use_liger_kernel use_peft use_rslora "
           "val_max_target_length validation_file validation_split_percentage")) {
    INFO(name);
    CHECK_THAT(answer_to("--" + name + " 1"),
               !has("is not a flag") && !has("is not for strain") && !has("Remove"));
  }
  // strain always does what these two ask for.
  CHECK_THAT(answer_to("--auto_find_batch_size"), has("Remove it: strain already splits"));
  CHECK_THAT(answer_to("--enable_jit_checkpoint"), has("Remove it: strain always saves"));
}

TEST_CASE("a misspelt flag is corrected") {
  for (const auto& [typed, meant] : Answers{
           {"max_step", "max_steps"},
           {"output_dri", "output_dir"},
           {"learningrate", "learning_rate"},
           {"Learning-Rate", "learning_rate"},
           {"gradient_acumulation_step", "gradient_accumulation_steps"},
           {"lr_schedule_type", "lr_scheduler_type"},
           {"noshuffle", "no_shuffle"},
           {"lora_alhpa", "lora_alpha"},
           {"no_packing", "packing false"},
           {"no_bf16", "bf16 false"},
           {"no_use_fast_tokenizer", "use_fast_tokenizer false"},
       }) {
    CHECK_THAT(answer_to("--" + typed), has("Did you mean --" + meant + '?'));
  }
}

TEST_CASE("a flag that resembles one with another meaning gets no suggestion") {
  for (const std::string& name : config::split(
           "bos_token unk_token mask_token min_steps min_lr min_grad_norm min_seq_length min_target_length "
           "min_p "
           "top_n max_test_samples max_val_samples eval_batch per_device_test_batch_size shuffle do_shuffle "
           "no_eval no_sample nopacking unpacking use_gpu use_tpu use_cuda cuda fp8 fp32 bf32 tf16 fb16 "
           "adam_beta3 mask train_batch_size validation_split overwrite warmup "
           "save_seconds logging_epochs memory_check")) {
    INFO(name);
    CHECK_THAT(answer_to("--" + name), has("is not a flag") && !has("Did you mean") && !has("Remove"));
  }
  CHECK_THROWS_WITH(parse("plan --config_name c --cpu_memory 9G"), !has("Did you mean"));
}

TEST_CASE("an unknown key is never pointed to a key with another meaning") {
  const std::string none = "See strain-config(5)";
  for (const auto& [text, advice] : Answers{
           {"zero_optimization: {stages: 2}", "Did you mean stage?"},
           {"pipeline: {stage: 2}", "Did you mean stages?"},
           {"'fp16.enabled': true", "Did you mean enabled inside fp16?"},
           {"float16: {enabled: true}", "Did you mean fp16?"},
           {"max_grad_norm: 1", "Did you mean gradient_clipping?"},
           {"zero_stage: 2", "Did you mean stage inside zero_optimization?"},
           {"scheduler: {type: 'WarmupLR', params: {warmup_steps: 9}}", "Did you mean warmup_num_steps?"},
           {"dtype: 'bf16'", "bf16.enabled or fp16.enabled"},
           {"gradient_checkpointing: true", "the flag --gradient_checkpointing"},
           {"fp8: {enabled: true}", none},
           {"fp32: {enabled: true}", none},
           {"enabled: true", none},
           {"eval_batch_size: 8", none},
           {"fp16: {type: 'bfloat16'}", none},
           {"fp16: {enabled: true, max_loss_scale: 8}", none},
           {"zero_optimization: {enabled: true}", none},
           {"zero_optimization: {device: 'cpu'}", none},
           {"zero_optimization: {offload: true}", none},
           {"scheduler: {type: 'WarmupCosineLR', params: {warmup_max_lr: 1}}", none},
       }) {
    INFO(text);
    CHECK_THAT(configured(text).notes.back(), has("unknown key") && has(advice));
  }
}

}  // namespace
}  // namespace strain::test
