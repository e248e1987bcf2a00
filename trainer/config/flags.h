// The command line. A flag that a DeepSpeed configuration can also set is optional, so that "not given"
// shows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/dtype.h"
#include "trainer/config/settings.h"
#include "trainer/data/summarization_format.h"

namespace strain {

struct ModelFlags {
  std::string model_name_or_path;  // empty: random weights, in the shape of config_name
  std::string config_name;         // empty: the model's
  std::string tokenizer_name;      // empty: the model's
  bool use_cpu = false;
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

struct TrainFlags {
  ModelFlags model;
  EngineFlags engine;
  SummarizationFormat format;
  std::string train_file;
  std::string validation_file;  // empty: no evaluation
  std::string output_dir;
  bool overwrite_output_dir = false;
  std::optional<int64_t> max_train_samples;
  std::optional<int64_t> max_eval_samples;
  double num_train_epochs = 3;
  std::optional<int64_t> max_steps;  // wins over the epochs
  uint64_t seed = 42;
  bool no_shuffle = false;
  double logging_steps = 500;  // below 1: that share of all steps
  bool logging_first_step = false;
  EvalStrategy eval_strategy = EvalStrategy::kNo;
  std::optional<double> eval_steps;  // the default is logging_steps
  bool eval_on_start = false;
  int64_t per_device_eval_batch_size = 8;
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

struct EvaluateFlags {
  ModelFlags model;
  SummarizationFormat format;
  DType precision = DType::kFp32;
  std::string validation_file;
  std::optional<int64_t> max_eval_samples;
  int64_t per_device_eval_batch_size = 8;
  bool json = false;
  std::vector<std::string> notes;
};

struct GenerateFlags {
  ModelFlags model;
  DType precision = DType::kFp32;
  std::vector<std::string> prompts;  // none: each line of standard input is one
  std::string source_prefix;
  int64_t max_source_length = 1024;
  std::optional<int64_t> max_new_tokens;
  std::vector<std::string> notes;
};

struct TokenizeFlags {
  std::string tokenizer_name;
};

struct SelftestFlags {
  bool use_cpu = false;
};

// The answer to --help or --version.
struct Printout {
  std::string text;
};

using Flags =
    std::variant<TrainFlags, PlanFlags, EvaluateFlags, GenerateFlags, TokenizeFlags, SelftestFlags, Printout>;

// Prints nothing; a mistake throws Error. Reads the plugin's STRAIN_DEEPSPEED_CONFIG, STRAIN_ZERO_STAGE and
// STRAIN_OFFLOAD.
Flags parse_flags(int argc, const char* const* argv);

}  // namespace strain
