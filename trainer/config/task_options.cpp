// The flags of preference tuning and of classification.
#include <algorithm>
#include <array>

#include "trainer/config/foreign_options.h"
#include "trainer/config/values.h"
#include "trainer/config/words.h"

namespace strain::config {
namespace {

ProblemType problem_type(const Given& given) {
  const std::vector<std::string> names(kProblemTypeNames.begin(), kProblemTypeNames.end());
  return static_cast<ProblemType>(std::ranges::find(names, choice(given, join(names, " "))) - names.begin());
}

void set_regression(Arguments& arguments, const Given& given) {
  if (boolean(given)) arguments.train.data.recipe.classification.problem = ProblemType::kRegression;
}

// clang-format off
constexpr std::array kTaskOptions = std::to_array<Option>({
  {"beta", "X", kWithData, "Preferences", "dpo: how closely the model is held to its reference [0.1]",
   SET(train.data.recipe.pairs.beta, number(given, kPositive))},
  {"loss_type", "NAME...", kWithData, "Preferences", "dpo: sigmoid, ipo, hinge, apo_zero or sft, or several [sigmoid]",
   ADD(train.data.recipe.pairs.loss_types, name(given))},
  {"loss_weights", "X...", kWithData, "Preferences", "dpo: a weight for each --loss_type [1 each]",
   ADD(train.data.recipe.pairs.loss_weights, number(given, kNonNegative))},
  {"max_prompt_length", "N", kWithData, "Preferences", "dpo: keep only the last N tokens of each prompt",
   SET(train.data.recipe.pairs.max_prompt_length, count(given))},
  {"truncation_mode", "MODE", kWithData, "Preferences", "dpo: keep_start or keep_end of a long sequence [keep_start]",
   SET(train.data.recipe.pairs.keeps_end, choice(given, "keep_start keep_end") == "keep_end")},
  {"disable_dropout", "", kTrain, "Preferences", "dpo, reward: train without dropout [true]",
   SET(train.data.recipe.pairs.disable_dropout, boolean(given))},
  {"center_rewards_coefficient", "X", kWithData, "Preferences", "reward: the weight of a loss that centres rewards on zero [0]",
   SET(train.data.recipe.pairs.center_rewards_coefficient, number(given, kNonNegative))},
  {"ref_model_name_or_path", "MODEL", kEvaluate, "Preferences", "dpo: the reference [the model that its run began with]",
   SET(train.data.recipe.pairs.reference_model, name(given))},

  {"label_column label_column_name", "NAME", kWithData, "Classification", "The column with the labels [label or labels]",
   SET(train.data.recipe.classification.label_column, name(given))},
  {"text_column_names", "NAME,...,NAME", kWithData, "Classification", "Several columns to join into the text",
   SET(train.data.recipe.classification.text_columns, split(name(given), ','))},
  {"text_column_delimiter", "TEXT", kWithData, "Classification", "What to put between those columns [a space]",
   SET(train.data.recipe.classification.text_column_delimiter, given.text)},
  {"problem_type", "TYPE", kWithData, "Classification", "As in transformers, such as regression [the labels decide]",
   SET(train.data.recipe.classification.problem, problem_type(given))},
  {"do_regression", "", kWithData, "Classification", "The same as --problem_type regression", set_regression},
});

// To any task but dpo, these two are flags of TRL's SFTTrainer, of which strain has only the defaults.
constexpr ForeignOption kOtherLoss{"loss_type", "nll chunked_nll", "strain already works that way",
                                   "Only --task dpo has a choice of losses, and sft's is plain cross-entropy"};
constexpr ForeignOption kOtherTruncation{"truncation_mode", "", "", "Only --task dpo can keep the end of a long sequence"};
// clang-format on

}  // namespace

std::span<const Option> task_options() { return kTaskOptions; }

void finish_task(Command /*command*/, Arguments& arguments) {
  TrainFlags& train = arguments.train;
  const Recipe& recipe = train.data.recipe;
  if (recipe.task == nullptr) return;
  train.engine.default_learning_rate = recipe.task->traits.learning_rate;

  const std::vector<std::string_view> obeyed = recipe.task->flags(recipe);
  const auto is_foreign = [&](const char* flag) { return std::ranges::count(obeyed, flag) == 0; };
  const PairSettings &pairs = recipe.pairs, usual_pairs = {};
  for (const std::string& type : is_foreign("--loss_type") ? pairs.loss_types : usual_pairs.loss_types)
    arguments.mistakes.collect([&] { kOtherLoss.check({"--loss_type", type}, train.notes); });
  if (is_foreign("--truncation_mode") && pairs.keeps_end)
    arguments.mistakes.add(kOtherTruncation.refusal("--truncation_mode keep_end"));

  const ClassificationSettings &labels = recipe.classification, usual_labels = {};
  std::vector<std::string> ignored;
  const auto check = [&](const char* flag, bool is_given) {
    if (is_given && is_foreign(flag)) ignored.emplace_back(flag);
  };
  check("--beta", pairs.beta != usual_pairs.beta);
  check("--loss_weights", !pairs.loss_weights.empty());
  check("--max_prompt_length", pairs.max_prompt_length.has_value());
  check("--disable_dropout", !pairs.disable_dropout);
  check("--center_rewards_coefficient", pairs.center_rewards_coefficient != 0);
  check("--ref_model_name_or_path", !pairs.reference_model.empty());
  check("--label_column", !labels.label_column.empty());
  check("--text_column_names", !labels.text_columns.empty());
  check("--text_column_delimiter", labels.text_column_delimiter != usual_labels.text_column_delimiter);
  check("--problem_type", labels.problem.has_value());
  if (!ignored.empty()) train.notes.push_back(join(ignored) + ": no effect on this --task");
}

}  // namespace strain::config
