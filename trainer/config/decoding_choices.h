#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace strain {

// The settings of transformers' GenerationConfig that the user gave as flags. They override the model's own.
struct DecodingChoices {
  std::optional<int64_t> max_new_tokens, max_length, min_new_tokens, min_length;
  std::optional<int64_t> num_beams, no_repeat_ngram_size, top_k;
  std::optional<double> length_penalty, repetition_penalty, temperature, top_p;
  std::optional<bool> do_sample, early_stopping;
  std::string task;  // a key of the model's "task_specific_params"

  bool operator==(const DecodingChoices&) const = default;
};

// The flags with which `strain generate` completes a file of records. Either both files are given or neither.
struct BatchInferenceFlags {
  std::string input_file, output_file;
  int64_t batch_size = 64;  // the most sequences that a rank decodes at once
};

}  // namespace strain
