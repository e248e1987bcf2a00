#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

// A folder with a T5's configuration, a tokenizer and records, for runs of strain from random weights.
class Site : public ScratchDir {
 public:
  // The tiny T5 of tests/gpu, with these keys of config.json changed.
  explicit Site(const nlohmann::json& changes = nlohmann::json::object());

  // Replaces the records. They are up to three tokens shorter, so that every micro-batch has padding.
  void write_records(int count, int source_tokens, int target_tokens);

  // Returns the flag that names this configuration.
  std::string configure(const nlohmann::json& configuration) const;

  Command train(const Command& flags) const { return strain("train") + flags; }
  Command plan(const Command& flags) const { return strain("plan") + flags; }
  nlohmann::json planned(const Command& flags) const;

  // The lines of the last run's metrics.jsonl.
  std::vector<nlohmann::json> metrics() const;

 private:
  Command strain(const std::string& command) const;

  Command lengths_;
};

// A T5 of 15.5M parameters: enough to dwarf what varies between two processes.
nlohmann::json middling_shape();

// The words before a program that put it on the dry run's GPU. Skips the test in a build without CUDA.
Command dry_gpu();

// Requires that the run failed with one message, and returns that.
std::string refusal(const Outcome& outcome);

}  // namespace strain::test
