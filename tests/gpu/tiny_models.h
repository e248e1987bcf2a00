// A tiny model of each family, and runs of strain on it: on the CPU, or on the stand-in GPU that computes.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

// Returns every `model_type` that strain trains.
std::vector<std::string> families();

// Returns whether the family learns masked language modelling, and so cannot generate.
bool is_encoder(const std::string& family);

// Where a command runs. The words of on_gpu() can also go before any other program.
struct Place {
  int ranks = 1;
  Command words;  // these come before the program, in each rank
  Command flags;
};

Place on_cpu(int ranks = 1);

// The seed decides the order in which the stand-in runs its work. `also` is a library of tests/lib that is
// preloaded before the stand-in.
Place on_gpu(int ranks = 1, int seed = 0, const std::string& also = "");

// The figures that a run logs for its steps, and then its held-out losses.
struct Figures {
  std::vector<double> losses, norms, held_out;
};

// The largest relative differences between two runs' losses and between their gradient norms. A difference is
// infinite if a figure is missing or not finite.
struct Apart {
  double loss = 0, norm = 0;
};
Apart apart(const Figures& found, const Figures& expected);

// A folder with a two-layer model's config.json, a tokenizer and 64 records of ragged lengths. A GPU draws
// its own masks for dropout inside attention, so the model has dropout only elsewhere.
class TinyModel : public ScratchDir {
 public:
  // `changes` replace keys of config.json.
  explicit TinyModel(const std::string& family, const nlohmann::json& changes = nlohmann::json::object());

  // Returns the flags that tell `train` and `evaluate` how to read the records.
  Command task() const;

  // Returns the arguments for 4 steps from random weights, with a global batch of 6 and a held-out loss every
  // 2 steps. Flags that are appended override these. `output` is a name in this folder.
  Command training(int ranks, const std::string& output) const;

  // Runs `strain` with these arguments, of which the first is the command.
  Outcome run(const Place& place, const Command& arguments) const;
  Outcome run_ok(const Place& place, const Command& arguments) const;

  Figures train(const Place& place, const std::string& output, const Command& flags = {}) const;
  Figures figures(const std::string& output) const;

  // Returns the flags for a ZeRO stage, with the optimizer's state and the parameters offloaded to "none",
  // "cpu" or "nvme".
  Command zero(int stage, const std::string& optimizer = "none",
               const std::string& parameters = "none") const;

 private:
  Command command(const Place& place, const Command& arguments) const;

  std::string family_;
};

}  // namespace strain::test
