#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace strain {

enum class Task { kSummarization, kMlm, kClm, kSft };

// How a record becomes an example. An empty column name picks the first or the second column.
struct Recipe {
  std::optional<Task> task;
  std::string text_column;
  std::string summary_column;
  std::string source_prefix;
  int64_t max_source_length = 1024;
  int64_t max_target_length = 128;
  std::optional<int64_t> max_seq_length;
  double mlm_probability = 0.15;
  std::string chat_template;  // empty: the model's own
};

// Where the records are, and how to read them.
struct DataFlags {
  Recipe recipe;
  std::vector<std::string> train_files;
  std::vector<std::string> validation_files;
  std::string dataset_name;
  std::string dataset_config_name;
  std::optional<int64_t> max_train_samples;
  std::optional<int64_t> max_eval_samples;

  // Whether there will be records to evaluate on.
  bool holds_out() const { return !validation_files.empty(); }
};

}  // namespace strain
