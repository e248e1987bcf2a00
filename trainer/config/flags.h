// The parsed command line. A flag that a DeepSpeed configuration can also set is a std::optional, so that a
// flag that was not given can be told from one with the default value.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/dtype.h"
#include "trainer/config/adapter_flags.h"
#include "trainer/config/checkpoint_flags.h"
#include "trainer/config/decoding_choices.h"
#include "trainer/config/report_flags.h"
#include "trainer/config/settings.h"
#include "trainer/data/task_rules.h"
#include "trainer/kernels/quantization.h"

namespace strain {

struct ModelFlags {
  std::string model_name_or_path;  // empty for random weights
  std::string model_revision;      // a branch, tag or commit on the hub; empty for main
  std::string config_name;         // empty for the model's own
  std::string tokenizer_name;      // empty for the model's own
  std::string model_type;          // for random weights with this family's default configuration
  // The tokens in these three fields are added to the tokenizer if it lacks them.
  std::string pad_token;
  std::vector<std::string> special_tokens;
  std::vector<std::string> tokens;
  // This copies Recipe::chat_template, because a chat format can add tokens and is exported with the model.
  std::string chat_template;
  std::string chat_template_model;  // the model whose template --chat_template_path asks for
  std::string eos_token;            // empty for the tokenizer's own
  std::vector<std::pair<std::string, std::string>> config_overrides;
  AdapterFlags adapter;
  std::optional<bool> load_in_4bit;  // if it is not given, the model or its adapter decides
  Quantization quantization;
  bool use_cpu = false;
  std::optional<double> ddp_timeout;        // seconds
  std::optional<FoundLabels> found_labels;  // this is no flag; see with_found_labels()
};

// A value that overrides the DeepSpeed configuration.
template <class T>
struct Override {
  T value;
  std::string origin;  // as the user wrote it: "--zero_stage 2"
};

// The keys of --lr_scheduler_kwargs.
struct CosineShape {
  std::optional<double> min_lr, min_lr_rate, num_cycles;
};

// The flags that resolve_settings() reconciles with the DeepSpeed configuration.
struct EngineFlags {
  std::string deepspeed;
  std::optional<Override<int>> zero_stage;
  std::optional<int64_t> zero_shard_size;
  std::optional<Override<Offload>> offload;
  std::optional<bool> bf16;
  std::optional<bool> fp16;
  bool tf32 = false;
  bool full_determinism = false;
  std::optional<bool> gradient_checkpointing;
  std::optional<int64_t> recompute_layers;
  std::optional<bool> activation_offloading;
  std::optional<int64_t> sequence_parallel_size;
  std::optional<int64_t> per_device_train_batch_size;
  std::optional<int64_t> gradient_accumulation_steps;
  std::optional<double> learning_rate;
  std::optional<double> weight_decay;
  std::optional<double> adam_beta1;
  std::optional<double> adam_beta2;
  std::optional<double> adam_epsilon;
  std::optional<double> max_grad_norm;
  std::optional<std::string> lr_scheduler_type;
  std::optional<double> warmup_steps;  // a fraction of all steps if below 1
  std::optional<double> warmup_ratio;
  CosineShape cosine;
  std::optional<double> default_learning_rate;  // the task's, if it is not that of transformers
};

enum class EvalStrategy { kNo, kSteps, kEpoch };

struct EvaluationFlags {
  int64_t per_device_eval_batch_size = 8;
  std::optional<bool> predict_with_generate;
  DecodingChoices decoding;
};

struct TrainFlags {
  ModelFlags model;
  EngineFlags engine;
  DataFlags data;
  CheckpointFlags checkpoints;
  ReportFlags report;
  EvaluationFlags evaluation;
  std::string output_dir;
  double num_train_epochs = 3;
  std::optional<int64_t> max_steps;  // overrides num_train_epochs
  uint64_t seed = 42;
  bool no_shuffle = false;
  double neftune_noise_alpha = 0;
  std::optional<double> router_aux_loss_coef;  // the default depends on the task and the model
  std::string recipe_file;                     // --config
  EvalStrategy eval_strategy = EvalStrategy::kNo;
  std::optional<double> eval_steps;  // the default is logging_steps
  bool eval_on_start = false;
  bool no_memory_check = false;
  std::vector<std::string> notes;  // messages on flags that were accepted but have no effect
};

struct PlanFlags {
  TrainFlags train;  // only the model is required
  int world_size = 1;
  int ranks_per_node = 0;  // from 1 to world_size after parsing
  std::optional<int64_t> gpu_memory_bytes;
  std::optional<int64_t> node_memory_bytes;
  bool json = false;
};

struct PreviewFlags {
  TrainFlags train;                 // the output folder is not required
  std::optional<int64_t> examples;  // by default 3, or all with `json`
  bool json = false;
};

struct EvaluateFlags {
  ModelFlags model;
  DataFlags data;
  EvaluationFlags evaluation;
  DType precision = DType::kFp32;
  uint64_t seed = 42;
  bool json = false;
  std::vector<std::string> notes;
  bool no_memory_check = false;
};

struct GenerateFlags {
  ModelFlags model;
  Recipe recipe;
  DecodingChoices decoding;
  DType precision = DType::kFp32;
  uint64_t seed = 42;
  std::vector<std::string> prompts;  // if empty, each line of standard input is a prompt
  bool json = false;
  std::vector<std::string> notes;
  BatchInferenceFlags batch;
};

struct ExportFlags {
  std::string checkpoint;
  std::string out;
  DType dtype = DType::kFp32;
  int64_t max_shard_size = 50'000'000'000;  // bytes
  ModelFlags model;  // supplies config.json and the tokenizer, which a DeepSpeed checkpoint lacks
};

struct DownloadFlags {
  ModelFlags model;
  DataFlags data;
};

struct TokenizeFlags {
  ModelFlags model;
};

struct SelftestFlags {
  bool use_cpu = false;
};

// The text to print for --help or --version.
struct Printout {
  std::string text;
};

using Flags = std::variant<TrainFlags, PlanFlags, PreviewFlags, EvaluateFlags, GenerateFlags, ExportFlags,
                           DownloadFlags, TokenizeFlags, SelftestFlags, Printout>;

// Parses the command line, and prints nothing. Throws one Error that lists every mistake. It also reads
// STRAIN_DATA_CACHE and the plugin's STRAIN_DEEPSPEED_CONFIG, STRAIN_ZERO_STAGE and STRAIN_OFFLOAD.
Flags parse_flags(int argc, const char* const* argv, TaskList tasks);

}  // namespace strain
