// The command line. A flag that a DeepSpeed configuration can also set is optional, so that "not given"
// shows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/dtype.h"
#include "trainer/config/checkpoint_flags.h"
#include "trainer/config/decoding_choices.h"
#include "trainer/config/report_flags.h"
#include "trainer/config/settings.h"
#include "trainer/data/task_rules.h"

namespace strain {

struct ModelFlags {
  std::string model_name_or_path;  // empty: random weights, in the shape of config_name
  std::string model_revision;      // a branch, tag or commit on the hub; empty: the newest of main
  std::string config_name;         // empty: the model's
  std::string tokenizer_name;      // empty: the model's
  std::string model_type;          // for random weights in a family's default shape
  std::string pad_token;           // these three are added where the tokenizer lacks them
  std::vector<std::string> special_tokens;
  std::vector<std::string> tokens;
  std::string chat_template;  // the recipe's: a format can add tokens, and goes into an export
  std::vector<std::pair<std::string, std::string>> config_overrides;
  bool use_cpu = false;
  std::optional<double> ddp_timeout;  // seconds
};

// A value that wins over the configuration's.
template <class T>
struct Override {
  T value;
  std::string origin;  // as the user wrote it: "--zero_stage 2"
};

// What resolve_settings reconciles with the configuration.
struct EngineFlags {
  std::string deepspeed;
  std::optional<Override<int>> zero_stage;
  std::optional<Override<Offload>> offload;
  std::optional<bool> bf16;
  std::optional<bool> fp16;
  bool tf32 = false;
  bool full_determinism = false;
  bool gradient_checkpointing = false;
  std::optional<int64_t> per_device_train_batch_size;
  std::optional<int64_t> gradient_accumulation_steps;
  std::optional<double> learning_rate;
  std::optional<double> weight_decay;
  std::optional<double> adam_beta1;
  std::optional<double> adam_beta2;
  std::optional<double> adam_epsilon;
  std::optional<double> max_grad_norm;
  std::optional<std::string> lr_scheduler_type;
  std::optional<double> warmup_steps;  // below 1: that share of all steps
  std::optional<double> warmup_ratio;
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
  std::optional<int64_t> max_steps;  // wins over the epochs
  uint64_t seed = 42;
  bool no_shuffle = false;
  EvalStrategy eval_strategy = EvalStrategy::kNo;
  std::optional<double> eval_steps;  // the default is logging_steps
  bool eval_on_start = false;
  bool no_memory_check = false;
  std::vector<std::string> notes;  // for the user: flags that were accepted and have no effect
};

struct PlanFlags {
  TrainFlags train;  // of which only the model is required
  int world_size = 1;
  int ranks_per_node = 0;  // once parsed, from 1 to world_size
  std::optional<int64_t> gpu_memory_bytes;
  std::optional<int64_t> node_memory_bytes;
  bool json = false;
};

struct PreviewFlags {
  TrainFlags train;                 // of which the output folder is not required
  std::optional<int64_t> examples;  // the default is 3, or with `json` all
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
  std::vector<std::string> prompts;  // none: each line of standard input is one
  bool json = false;
  std::vector<std::string> notes;
};

struct ExportFlags {
  std::string checkpoint;
  std::string out;
  DType dtype = DType::kFp32;
  int64_t max_shard_size = 50'000'000'000;  // bytes
  ModelFlags model;  // for the configuration and the tokenizer that a DeepSpeed checkpoint lacks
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

// The answer to --help or --version.
struct Printout {
  std::string text;
};

using Flags = std::variant<TrainFlags, PlanFlags, PreviewFlags, EvaluateFlags, GenerateFlags, ExportFlags,
                           DownloadFlags, TokenizeFlags, SelftestFlags, Printout>;

// Prints nothing; a mistake throws Error. Reads the plugin's STRAIN_DEEPSPEED_CONFIG, STRAIN_ZERO_STAGE and
// STRAIN_OFFLOAD.
Flags parse_flags(int argc, const char* const* argv, TaskList tasks);

}  // namespace strain
