// The table of strain's flags. The parser, --help and the test of the man page all read it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/config/flags.h"
#include "trainer/config/mistakes.h"

namespace strain::config {

// A command takes a flag if the two share a bit. `plan` and `preview` take all the flags of `train`, so
// kPlanOnly and kPreviewOnly mark the flags that `train` does not take.
enum Command : unsigned {
  kTrain = 1,
  kEvaluate = 2,
  kGenerate = 4,
  kTokenize = 8,
  kPlanOnly = 16,
  kSelftest = 32,
  kExport = 64,
  kDownload = 128,
  kPreviewOnly = 256,
  kPlan = kTrain | kPlanOnly,
  kPreview = kTrain | kPreviewOnly
};

inline constexpr unsigned kWithData = kTrain | kEvaluate;
inline constexpr unsigned kWithModel = kWithData | kGenerate;

// The parser fills this in for every command. A flag that `train` also takes is stored in `train`.
struct Arguments {
  TaskList tasks;  // the tasks that --task can name
  TrainFlags train;
  PlanFlags plan;
  std::vector<std::string> prompts;
  BatchInferenceFlags batch_inference;
  std::vector<std::string> operands;  // the words that follow no flag
  ExportFlags exporting;
  bool json = false;
  std::optional<bool> do_eval;
  std::optional<int64_t> examples;
  std::optional<int64_t> max_length;  // --max_length, whose meaning depends on the task
  bool has_no_length_limit = false;   // a recipe says "max_length: null"
  std::string dtype;                  // --dtype, as PyTorch spells it
  Mistakes mistakes;
};

// A flag and its value, as the user typed them. A flag without a value has the text "true".
struct Given {
  std::string flag;  // with its dashes, or the name of an environment variable
  std::string text;
};

struct Option {
  // The names are separated by spaces. --help shows the first, and the others are aliases from transformers.
  const char* names;
  // The placeholder for the value in --help. It is empty for a boolean, and ends in "..." for a list.
  const char* value;
  unsigned commands;
  const char* group;  // the heading in --help
  const char* help;
  void (*apply)(Arguments&, const Given&);  // throws Error for a bad value

  bool is_boolean() const { return *value == '\0'; }
};

// Returns every flag, including those of the tables below, in the order of --help.
std::span<const Option> options();

// Returns the option's line of help, with {tasks} and {held_out_percents} filled in from the list of tasks.
std::string help_text(const Option& option, TaskList tasks);

// Each topic has a table of flags. Its finish function checks them against each other after parsing.
std::span<const Option> adapter_options();
std::span<const Option> quantization_options();
std::span<const Option> data_options();
std::span<const Option> task_options();
std::span<const Option> decoding_options();
std::span<const Option> checkpoint_options();
std::span<const Option> report_options();
std::span<const Option> trl_options();
void finish_trl(Command command, Arguments& arguments);
void finish_adapter(Command command, Arguments& arguments);
void finish_quantization(Command command, Arguments& arguments);
void finish_data(Command command, Arguments& arguments);
void finish_task(Command command, Arguments& arguments);
void finish_decoding(Command command, Arguments& arguments);
void finish_checkpoint(Command command, Arguments& arguments);

// These parse a value that comes from either a flag or one of the plugin's variables.
Override<int> read_zero_stage(const Given& given);
Override<Offload> read_offload(const Given& given);

}  // namespace strain::config
