#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "trainer/remote/fetch.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::test {

using Ids = std::vector<int32_t>;

inline constexpr const char* kT5 = "google-t5/t5-small";
inline constexpr const char* kBert = "google-bert/bert-base-cased";
inline constexpr const char* kGpt2 = "openai-community/gpt2";
inline constexpr const char* kSmolLm = "HuggingFaceTB/SmolLM2-135M-Instruct";

// Runs a command of oracle.py, which reads one JSON value and prints one.
inline nlohmann::json ask_oracle(const std::string& command, const nlohmann::json& question) {
  const Command oracle{python(), "-B", source_dir() / "tests/unit/tokenizer/oracle.py", command};
  return nlohmann::json::parse(
      run_ok(oracle, {.input = question.dump(), .deadline = std::chrono::seconds(1500)}).out);
}

inline std::filesystem::path hub_folder(const std::string& name) {
  return fetch_model(name, {.tokenizer = true}, "", [](std::string_view) {}).path;
}

// Writes a folder in `dir`, and returns its path.
inline std::string write_files(const ScratchDir& dir, const std::string& name,
                               const std::vector<ExportedFile>& files) {
  for (const ExportedFile& file : files) dir.write(name + '/' + file.name, file.bytes);
  return dir / name;
}

inline ExportedFile hub_file(const std::string& model, const std::string& name) {
  return {name, contents(hub_folder(model) / name)};
}

}  // namespace strain::test
