// Helpers that run `strain train` on a tiny T5 with dropout, and read what the runs leave behind.
#pragma once

#include <map>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

// The exit status of a run that has saved and stopped (EX_TEMPFAIL).
inline constexpr int kStopped = 75;

// A fault to inject. faults.cpp explains the fields.
struct Fault {
  int rank = 0;
  std::string call;
  std::string text;
  int count = 1;
  std::string action;
  int milliseconds = 0;
  int victim = 0;
};

// Returns a fault that sends `signal` when the first rank logs its `count`th step. The run notices it in the
// next step at the latest.
Fault signal_at_step(int count, int signal, int victim = 0);

// A line of metrics.jsonl.
struct Line {
  int64_t step, tokens;
  double epoch, loss, learning_rate;
  std::string exact;  // every field except the times, as JSON
};

// A scratch folder with config.json, tokenizer.json and 23 records.
class Runs : public ScratchDir {
 public:
  Runs();

  std::string train_file = *this / "records.jsonl";

  // The flags that depend on the model.
  Command task{"--task=summarization", "--max_source_length=24"};

  // Returns the flags for 12 steps of 6 records per rank, with a checkpoint every 4 steps. Later flags
  // override them.
  Command flags(const std::string& output) const;

  // Returns the whole command line. `under` is a prefix that goes before the program.
  Command command(const std::string& output, const Command& more = {}, const Command& under = {}) const;

  // Runs that command, under mpirun if there are several ranks. `output` is relative to this folder.
  Outcome train(int ranks, const std::string& output, const Command& more = {},
                const Command& under = {}) const;
  Outcome train_ok(int ranks, const std::string& output, const Command& more = {},
                   const Command& under = {}) const;

  // Returns the command prefix that injects the fault.
  Command with(const Fault& fault) const;
  bool fired() const;

  // Copies a finished run as if it had been killed after its last step, with nothing saved since `step`.
  void copy_cut_short(const std::string& finished, const std::string& copy, int64_t step) const;

  void replace(const std::string& file, const std::string& old_text, const std::string& text) const;

  std::vector<Line> metrics(const std::string& output) const;

  // Returns the checkpoints' steps in ascending order.
  std::vector<int64_t> checkpoints(const std::string& output) const;

  // Returns the size and checksum of each file below `folder` whose name has this ending.
  std::map<std::string, std::string> files(const std::string& folder, std::string_view ending = "") const;
};

std::vector<std::string> exact(const std::vector<Line>& lines);

// Returns the largest relative difference between the losses. It is infinite if the steps, the token counts
// or the learning rates differ.
double distance(const std::vector<Line>& first, const std::vector<Line>& second);

// Returns the lines of standard error that are strain's error messages.
std::vector<std::string> errors(const Outcome& outcome);

}  // namespace strain::test
