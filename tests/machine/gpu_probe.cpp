// A task that prints one line of NAME=VALUE words: its variables about ranks, GPUs and CPUs, and what the
// kernel really lets it use. With an argument it then stays until it is killed.
#include <cstdio>
#include <fstream>

#include "tests/machine/guest_gpus.h"

namespace {

std::string with_commas(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ",") + word;
  return text;
}

// Returns the word that follows `label` in the file. If `label` is empty, it returns the second word.
std::string word_after(const char* file, const std::string& label) {
  std::ifstream words(file);
  std::string word;
  while (words >> word && !label.empty() && word != label) continue;
  words >> word;
  return word;
}

}  // namespace

int main(int argc, char**) {
  std::string line;
  for (const char* name :
       {"SLURM_PROCID", "SLURM_GTIDS", "SLURM_GPUS_ON_NODE", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES", "SLURM_GPU_BIND", "SLURM_TRES_BIND", "SLURM_ACCEL_BIND",
        "SLURM_CPU_BIND_LIST", "LOCAL_RANK", "STRAIN_GPU", "OMP_NUM_THREADS"}) {
    if (const char* value = std::getenv(name)) line += std::string(name) + "=" + value + " ";
  }
  line += "cpus=" + word_after("/proc/self/status", "Cpus_allowed_list:") +
          " memory=" + word_after("/proc/self/numa_maps", "") +
          " opens=" + with_commas(strain::test::opened_gpus()) +
          " sees=" + with_commas(strain::test::visible_gpus());
  std::puts(line.c_str());
  std::fflush(stdout);
  if (argc > 1) pause();
}
