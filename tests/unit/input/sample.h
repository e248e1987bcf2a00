#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "trainer/data/split.h"
#include "trainer/io/exact_json.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain::test {

// The model's limits, which the examples must respect.
struct ModelLimits {
  int64_t vocabulary_size = 0;
  std::optional<int64_t> positions;
};

using Strings = std::vector<std::string>;
using Ids = std::vector<int32_t>;

inline constexpr const char* kT5 = "google-t5/t5-small";
inline constexpr const char* kBert = "google-bert/bert-base-cased";
inline constexpr const char* kGpt2 = "openai-community/gpt2";
inline constexpr const char* kSmol = "HuggingFaceTB/SmolLM2-135M-Instruct";

// Returns the folder of a model's tokenizer.
std::filesystem::path tokenizer_of(const std::string& model);

// Runs oracle.py, and returns what it prints.
std::string ask_oracle(const Strings& arguments);

std::string gzipped(const std::string& bytes);
std::string zstd_packed(const std::string& bytes);

// Returns JSON text with no spaces, and with all the digits of long integers.
std::string spelled(const ExactJson& value);

// Returns such a text for each of a file's records.
Strings spelled_records(const std::filesystem::path& file);

// Returns lines of random words, some of them blank.
std::string prose(int lines);

// A fixture that writes data files to a scratch folder, and loads them through a private token cache.
struct Sample {
  Sample(const std::string& model, Recipe how);

  // Loads `selection`. Sets `notes`, without the file names that start them.
  std::unique_ptr<Dataset> load();

  // Writes one file, and loads that.
  std::unique_ptr<Dataset> load(const std::string& bytes, const std::string& name = "train.jsonl");

  ScratchDir dir;
  Tokenizer tokenizer;
  Recipe recipe;
  Selection selection;
  ModelLimits limits{tokenizer.vocabulary_size()};
  DataFlags flags;
  Strings notes;
  Strings said;  // what the loader has printed
  std::string serial;
  std::string fingerprint;
};

}  // namespace strain::test
