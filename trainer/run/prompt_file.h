// The input and the output of `strain generate --input_file`.
#pragma once

#include "trainer/generate/progress_file.h"
#include "trainer/run/prompts.h"

namespace strain {

struct PromptRecord {
  std::vector<int32_t> prompt;
  std::string key;  // a digest of all that its completion depends on
  // Its fields as a JSON object without the closing brace. Only the first rank keeps them.
  std::string fields;
};

// Reads and checks every record. `settings` is a text that changes with the model and the decoding.
std::vector<PromptRecord> read_prompt_file(const GenerateFlags& flags, const Model& model, Prompter& prompter,
                                           std::string_view settings, const Job& job);

// Returns the file to write, with any symbolic link followed. Throws if it is not one to replace.
std::filesystem::path checked_output_file(const BatchInferenceFlags& flags);

// Replaces the file atomically by the records, each with its completion.
void write_completed(const std::filesystem::path& file, std::span<const PromptRecord> records,
                     const Completions& completions);

}  // namespace strain
