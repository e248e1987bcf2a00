// Helpers that run strain on generated models and records, and measure the memory that it takes.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

// The number of tokens in a record's source and in its target.
struct Lengths {
  int source = 0;
  int target = 0;
};

// Returns random lengths between `least` and `most`, from a fixed seed. The last record is the longest.
std::vector<Lengths> ragged_lengths(int count, Lengths least, Lengths most);

// A scratch folder with a model's config.json, a tokenizer and records. Runs in it start from random weights.
class Workspace : public ScratchDir {
 public:
  // Writes the tiny T5 of tests/gpu/tiny_t5.py, and applies `changes` to its config.json.
  explicit Workspace(const nlohmann::json& changes = nlohmann::json::object());

  // Replaces the records. Each is up to three tokens shorter than the given lengths, so that every
  // micro-batch needs padding.
  void write_records(int count, int source_tokens, int target_tokens);

  // Replaces the records with ones of these lengths. A record with no target is written as token ids, for a
  // causal model.
  void write_records(const std::vector<Lengths>& records);

  // Writes a DeepSpeed configuration, and returns the flag that selects it.
  std::string configure(const nlohmann::json& configuration) const;

  // train() and plan() return command lines. planned() runs `strain plan --json` and returns its result.
  Command train(const Command& flags) const { return strain("train") + flags; }
  Command plan(const Command& flags) const { return strain("plan") + flags; }
  nlohmann::json planned(const Command& flags) const;

  // Returns the lines of the last run's metrics.jsonl.
  std::vector<nlohmann::json> metrics() const;

 private:
  Command strain(const std::string& command) const;

  Command data_flags_;
};

// Returns the config.json keys of a T5 with 15.5M parameters. That is large enough to dwarf the random
// differences in memory between two processes.
nlohmann::json medium_t5();

// Returns the config.json keys of a Llama with 28M parameters.
nlohmann::json medium_llama();

// Returns the config.json keys of Llama-3-8B.
nlohmann::json llama_8b();

// Returns a command prefix that runs a program on the stand-in GPU in dry-run mode, where kernels are only
// counted. Skips the test if the build has no CUDA.
Command on_dry_run_gpu();

// The totals of one run on that GPU.
struct GpuUse {
  Outcome outcome;
  double allocated_bytes = 0;  // the peak size of all live tensors
  double reserved_bytes = 0;   // the peak that ATen's allocator took from the GPU
  double collectives = 0;
};

// strain reserves as much GPU memory as it has estimated, so the reserved bytes cannot reveal an estimate
// that is too large. Tests therefore require that live tensors fill this share of the estimate at the peak.
// The share is well below 1 because the estimate also counts the gaps between tensors, which are widest
// around T5's attention bias and the KV cache.
inline constexpr double kMinTensorShare = 0.6;

// Runs the command on that GPU, and requires that it succeeds. Each of `variables` has the form NAME=VALUE.
GpuUse gpu_use(const Workspace& workspace, const Command& command, const Command& variables = {});

// Runs the command, and returns the highest peak resident memory of any rank, in MiB.
double resident_mebibytes(const Workspace& workspace, const Command& command, int ranks = 1);

// Returns the flags under which strain can save memory only by splitting batches.
inline Command only_splitting() {
  return {"--zero_stage=1", "--offload=none", "--recompute_layers=0", "--activation_offloading=false"};
}

// Requires that the run failed with exactly one error message, and returns that message.
std::string refusal(const Outcome& outcome);

}  // namespace strain::test
