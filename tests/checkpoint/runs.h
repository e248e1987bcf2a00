// Runs of `strain train` on a tiny T5 with dropout, and what they leave behind.
#pragma once

#include <map>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

inline constexpr int kStopped = 75;

// What faults.cpp does.
struct Fault {
  int rank = 0;
  std::string call;
  std::string text;
  int count = 1;
  std::string action;
  int milliseconds = 0;
  int victim = 0;
};

// A fault's signal, sent as the first rank logs its `count`th step. The next step is the last that may
// notice.
Fault signal_at_step(int count, int signal, int victim = 0);

// A line of metrics.jsonl.
struct Line {
  int64_t step, tokens;
  double epoch, loss, learning_rate;
  std::string exact;  // all of it but the times
};

// Holds config.json, tokenizer.json and 23 records.
class Runs : public ScratchDir {
 public:
  Runs();

  std::string train_file = *this / "records.jsonl";

  // The flags that depend on the model.
  Command task{"--task=summarization", "--max_source_length=24"};

  // Without the program: 12 steps of 6 records a rank, a checkpoint every 4. Later flags win.
  Command flags(const std::string& output) const;

  // `under` goes before the program.
  Command command(const std::string& output, const Command& more = {}, const Command& under = {}) const;

  // The same under mpirun, with `output` in this folder.
  Outcome train(int ranks, const std::string& output, const Command& more = {},
                const Command& under = {}) const;
  Outcome train_ok(int ranks, const std::string& output, const Command& more = {},
                   const Command& under = {}) const;

  // The words that put a program under the fault.
  Command with(const Fault& fault) const;
  bool fired() const;

  // A copy of a finished run, as if it had been killed after its last step with nothing saved since `step`.
  void copy_cut_short(const std::string& finished, const std::string& copy, int64_t step) const;

  void replace(const std::string& file, const std::string& old_text, const std::string& text) const;

  std::vector<Line> metrics(const std::string& output) const;

  // In ascending order.
  std::vector<int64_t> checkpoints(const std::string& output) const;

  // The size and checksum of each file below `folder` whose name has this ending.
  std::map<std::string, std::string> files(const std::string& folder, std::string_view ending = "") const;
};

std::vector<std::string> exact(const std::vector<Line>& lines);

// The largest relative difference of the losses; infinite unless steps, tokens and learning rates are the
// same.
double distance(const std::vector<Line>& first, const std::vector<Line>& second);

// The lines of standard error that are strain's errors.
std::vector<std::string> errors(const Outcome& outcome);

}  // namespace strain::test
