// The parts of a Recipe that belong to preference tuning and to classification.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace strain {

// The flags of the tasks that learn from pairs of a chosen and a rejected answer. The defaults are TRL's.
struct PairSettings {
  double beta = 0.1;
  std::vector<std::string> loss_types;  // empty for "sigmoid" alone
  std::vector<double> loss_weights;     // empty for a weight of 1 each
  std::optional<int64_t> max_prompt_length;
  bool keeps_end = false;  // a sequence that is too long loses its start, not its end
  bool disable_dropout = true;
  double center_rewards_coefficient = 0;
  std::string reference_model;  // for `strain evaluate`; empty for the model that the run began with
};

enum class ProblemType { kSingleLabel, kMultiLabel, kRegression };

// The values of "problem_type" in transformers, in the order of the enum.
inline constexpr std::array kProblemTypeNames{"single_label_classification", "multi_label_classification",
                                              "regression"};

inline const char* name_of(ProblemType problem) { return kProblemTypeNames.at(static_cast<size_t>(problem)); }

// What a classifier predicts, and how records spell it.
struct LabelSet {
  ProblemType problem = ProblemType::kSingleLabel;
  std::vector<std::string> names;  // one for each output of the head
  bool as_vectors = false;         // a record has a list with one number for each output
  bool as_indices = false;         // a record has an output's index in place of its name
};

// The labels that some records have. They decide whether a model's head can stay.
struct FoundLabels {
  LabelSet labels;                  // what a new head for these records would predict
  bool is_problem_given = false;    // --problem_type was given, so the problem is not a guess
  bool needs_trained_head = false;  // the model is only evaluated
};

struct ClassificationSettings {
  std::string label_column;               // empty for "label" or "labels"
  std::vector<std::string> text_columns;  // these are joined, in place of Recipe::text_column
  std::string text_column_delimiter = " ";
  std::optional<ProblemType> problem;  // by default, the labels decide
  LabelSet labels;                     // this is no flag; it is copied from the model's head
};

}  // namespace strain
