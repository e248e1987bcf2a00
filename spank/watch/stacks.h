// Where a node's ranks are at one moment, and the lines of text that carry this to another host.
#pragma once

#include "spank/watch/frames.h"

namespace strain::spank::watch {

// Another thread of a rank, or a child process such as a data loader's worker.
struct Helper {
  std::string title;  // such as "thread 'prefetch'" or "child process 123"
  Frames frames;
};

struct RankStack {
  static constexpr char kExited = 'X';

  int rank = 0;
  bool launched = false;  // torchrun started it, so `rank` is not the number of a Slurm task
  int pid = 0;
  char state = kExited;         // as ps shows it
  std::string kernel_function;  // where it sleeps, if the kernel says
  std::string program;
  Frames frames;        // of its main thread; empty if it is not Python, or if there is a problem
  std::string wait;     // the collective or the wait for the device that it is in
  std::string problem;  // why its frames could not be read, with the remedy
  std::vector<Helper> helpers;
};

struct NodeStacks {
  std::string node;
  bool answered = false;
  std::vector<RankStack> ranks;
  Words nccl;  // the lines of NCCL's own verdict

  // Returns the ranks and NCCL's verdict as printable lines, each short enough for srun to keep it whole.
  Words encode() const;

  // Takes the next of those lines. It skips a line that it does not know, which another version may send.
  void decode(std::string_view line);
};

}  // namespace strain::spank::watch
