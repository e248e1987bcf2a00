#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trainer/data/mixture.h"
#include "trainer/data/task_settings.h"

namespace strain {

class TaskRules;

// The default of --max_seq_length in transformers' scripts and in TRL.
inline constexpr int64_t kDefaultSequenceLength = 1024;

// A --max_seq_length that leaves the limit to the model.
inline constexpr int64_t kNoLengthLimit = INT32_MAX;

// Says how a record becomes an example. If a column name is empty, the task picks its usual column.
struct Recipe {
  const TaskRules* task = nullptr;  // null if --task was not given
  std::string text_column;
  std::string summary_column;
  std::string source_lang, target_lang;
  std::string source_prefix;
  int64_t max_source_length = 1024;
  int64_t max_target_length = 128;
  std::optional<int64_t> val_max_target_length;  // for held-out records
  std::optional<int64_t> max_seq_length;
  double mlm_probability = 0.15;
  bool line_by_line = false;
  std::optional<bool> keep_linebreaks;
  // For clm, this puts an EOS token after each document, unless the tokenizer already marks its boundaries.
  bool separate_documents = true;
  std::string chat_template;  // a built-in name, a Jinja file or Jinja text; empty: the model's own
  std::string chat_date;      // the date that a chat template sees as today's, as 2025-01-31
  bool assistant_only_loss = true;
  std::vector<std::string> ignore_columns;  // columns and message keys that may go unread
  bool packing = false;
  PairSettings pairs;
  ClassificationSettings classification;

  bool keeps_line_breaks() const;

  // Returns --max_seq_length or its default, but no more than the model has positions for.
  int64_t length_within(std::optional<int64_t> positions) const {
    return std::min(max_seq_length.value_or(kDefaultSequenceLength), positions.value_or(INT64_MAX));
  }
};

// Where the records are, and how to read them.
struct DataFlags {
  Recipe recipe;
  std::vector<std::string> train_files;
  std::vector<std::string> validation_files;
  std::string dataset_name;
  std::string dataset_config_name;
  std::string dataset_revision;  // a branch, tag or commit on the hub; empty: the newest of main
  std::string dataset_train_split = "train";
  std::string dataset_test_split;  // empty: the validation split, under any of its usual names
  Mixture mixture;                 // from a recipe, instead of `train_files` or `dataset_name`
  std::optional<int64_t> max_train_samples;
  std::optional<int64_t> max_eval_samples;
  std::optional<double> validation_split_percentage;
  bool must_evaluate = false;  // a flag asks for an evaluation
  bool may_evaluate = true;    // false after --do_eval false; records are still held out
  std::string cache_folder;    // empty: the default
  bool overwrite_cache = false;
  std::optional<int64_t> workers;  // the default is one for each core

  // Returns the share of the training records to hold out if there are no others to evaluate on.
  double held_out_percent() const;

  // Whether there may be records to evaluate on.
  bool holds_out() const {
    return !validation_files.empty() || held_out_percent() > 0 || mixture.holds_out() ||
           (!dataset_name.empty() && must_evaluate);
  }
};

}  // namespace strain
