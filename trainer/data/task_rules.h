#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/recipe.h"
#include "trainer/data/selection.h"

namespace strain {

class Encoder;
class Labeler;
class Tokenizer;

struct TaskTraits {
  std::string_view name;           // the value of --task
  double held_out_percent = 0;     // the default of --validation_split_percentage
  bool keeps_line_breaks = false;  // the default of --keep_linebreaks
  bool renders_chat = false;       // its examples go through the chat template
  bool generates_text = false;     // its evaluation can generate text, with --predict_with_generate
  bool counts_examples = false;    // --max_train_samples counts examples, not the records behind them
  bool classifies = false;         // it puts a sequence classification head in place of the model's own
  bool reads_labels = false;       // the records' labels decide that head's outputs
  bool balances_experts = false;   // by default it adds the balancing loss of a mixture of experts
  int64_t sequences_per_example = 1;
  std::optional<double> learning_rate;  // the default of --learning_rate, if it is not transformers'
};

// The half of a task that the flags and the data pipeline need: which flags it obeys, and how its records
// become examples. Task, in trainer/tasks/task.h, adds the loss and the metrics, which need LibTorch.
class TaskRules {
 public:
  explicit TaskRules(const TaskTraits& its_traits) : traits(its_traits) {}
  virtual ~TaskRules() = default;

  // Returns the recipe's flags that this task obeys. The user is told if any other one is given.
  virtual std::vector<std::string_view> flags(const Recipe& recipe) const = 0;

  // Throws if the user has given a flag that it would be wrong to ignore.
  virtual void check(const Recipe& /*recipe*/) const {}

  // Returns the most tokens in a sequence, or nothing if --max_seq_length does not limit this task.
  // `positions` is the model's limit, and `model_max_length` is the tokenizer's.
  virtual std::optional<int64_t> sequence_length(const Recipe& recipe, std::optional<int64_t> positions,
                                                 std::optional<int64_t> /*model_max_length*/) const {
    return recipe.length_within(positions);
  }

  // Returns the recipe as it applies to these records. Held-out records, for example, are never packed.
  virtual Recipe recipe_for(const Selection& /*records*/, Recipe recipe) const { return recipe; }

  // These two get the result of recipe_for(), with the sequence length filled in. The tokenizer outlives
  // what they return. The default labeler uses the labels that the encoder made.
  virtual std::unique_ptr<Encoder> encoder(const Recipe& recipe, const Tokenizer& tokenizer) const = 0;
  virtual std::unique_ptr<Labeler> labeler(const Recipe& recipe, const Tokenizer& tokenizer) const;

  // Returns what the user should try if the records give no examples, without a full stop.
  virtual std::string remedy_for_no_examples(const Recipe& recipe) const = 0;

  const TaskTraits traits;
};

using TaskList = std::span<const TaskRules* const>;

}  // namespace strain
