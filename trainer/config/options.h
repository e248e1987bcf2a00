// The table of flags, apart from the parser that finds them on a command line.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/config/flags.h"

namespace strain::config {

// `plan` and `preview` take the flags of `train`, and some of their own.
enum Command : unsigned {
  kTrain = 1,
  kEvaluate = 2,
  kGenerate = 4,
  kTokenize = 8,
  kPlanAlone = 16,
  kSelftest = 32,
  kExport = 64,
  kDownload = 128,
  kPreviewAlone = 256,
  kPlan = kTrain | kPlanAlone,
  kPreview = kTrain | kPreviewAlone
};

inline constexpr unsigned kWithData = kTrain | kEvaluate;
inline constexpr unsigned kWithModel = kWithData | kGenerate;

// What the flags of any command can say. Those that `train` shares with the others land in `train`.
struct Arguments {
  TaskList tasks;  // those that --task can name
  TrainFlags train;
  PlanFlags plan;
  std::vector<std::string> prompts;
  std::vector<std::string> operands;  // the words that follow no flag
  ExportFlags exporting;
  bool json = false;
  std::optional<bool> do_eval;
  std::optional<int64_t> examples;
  std::optional<int64_t> max_length;  // its meaning depends on the task
};

// A flag as it was given. A bare one has the text "true".
struct Given {
  std::string flag;  // with its dashes, or the name of a variable
  std::string text;
};

struct Option {
  const char* names;  // the first is documented; any others are older or newer names in transformers
  const char* value;  // its placeholder in the help; empty for a boolean; with "..." it takes several words
  unsigned commands;
  const char* group;
  const char* help;
  void (*apply)(Arguments&, const Given&);
};

// Every flag, those of the tables below included, in the order of the help.
std::span<const Option> options();

// A topic's flags, and what checks them against each other once all are read.
std::span<const Option> data_options();
std::span<const Option> decoding_options();
std::span<const Option> checkpoint_options();
std::span<const Option> report_options();
void finish_data(Command command, Arguments& arguments);
void finish_decoding(Command command, Arguments& arguments);
void finish_checkpoint(Command command, Arguments& arguments);

// The values that a flag and a variable of the plugin can both give.
Override<int> read_zero_stage(const Given& given);
Override<Offload> read_offload(const Given& given);

// Flags of transformers for which strain has no setting.
struct ForeignOption {
  const char* names;
  const char* harmless;  // the values that are accepted with a note, or "*" for all; any other is refused
  const char* remark;    // why a harmless value has no effect
  const char* remedy;    // for a refused one
  unsigned commands = kTrain | kEvaluate;
};

std::span<const ForeignOption> foreign_options();

// Notes a harmless value, on one line with the flags that have the same remark, and throws for any other.
void accept(const ForeignOption& option, const Given& given, std::vector<std::string>& notes);

}  // namespace strain::config
