#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

// The tokens of a record's source and target.
struct Lengths {
  int source = 0;
  int target = 0;
};

// Evenly spread between the two, from a fixed seed. The last record is the longest.
std::vector<Lengths> ragged_lengths(int count, Lengths least, Lengths most);

// A folder with a T5's configuration, a tokenizer and records, for runs of strain from random weights.
class Site : public ScratchDir {
 public:
  // The tiny T5 of tests/gpu, with these keys of config.json changed.
  explicit Site(const nlohmann::json& changes = nlohmann::json::object());

  // Replaces the records. They are up to three tokens shorter, so that every micro-batch has padding.
  void write_records(int count, int source_tokens, int target_tokens);

  // Replaces the records with those of these lengths. Those with no target are ready ids for a causal model.
  void write_records(const std::vector<Lengths>& records);

  // Returns the flag that names this configuration.
  std::string configure(const nlohmann::json& configuration) const;

  Command train(const Command& flags) const { return strain("train") + flags; }
  Command plan(const Command& flags) const { return strain("plan") + flags; }
  nlohmann::json planned(const Command& flags) const;

  // The lines of the last run's metrics.jsonl.
  std::vector<nlohmann::json> metrics() const;

 private:
  Command strain(const std::string& command) const;

  Command data_flags_;
};

// A T5 of 15.5M parameters: enough to dwarf what varies between two processes.
nlohmann::json middling_shape();

// A Llama of 28M parameters.
nlohmann::json middling_llama();

// The words before a program that put it on the dry run's GPU. Skips the test in a build without CUDA.
Command dry_gpu();

// What ATen's allocator has done in a run on that GPU.
struct GpuUse {
  Outcome outcome;
  double allocated_bytes = 0;  // the most that tensors held
  double reserved_bytes = 0;   // the most that it held
  double collectives = 0;
};

// The reserve is made to the plan's measure, so only tensors can show that a plan is too large. This share of
// it must be in use at the peak. A plan also counts gaps, which are widest around T5's bias and generation's
// cache.
inline constexpr double kLeastInTensors = 0.6;

// Requires that the command succeeds there. `variables` are NAME=VALUE.
GpuUse gpu_use(const Site& site, const Command& command, const Command& variables = {});

// The most resident memory of any rank, in MiB.
double resident_mebibytes(const Site& site, const Command& command, int ranks = 1);

// Requires that the run failed with one message, and returns that.
std::string refusal(const Outcome& outcome);

}  // namespace strain::test
