#include "spank/strainctl/slurm_tools.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "posix/descriptor.h"

namespace strain::spank {

std::vector<char*> to_argv(Words& words) {
  std::vector<char*> argv;
  for (auto& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  return argv;
}

ToolOutput run_tool(Words command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {false, std::strerror(errno)};
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&streams, writer.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&streams, writer.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, command[0].c_str(), &streams, nullptr, to_argv(command).data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  if (error != 0) return {false, std::strerror(error)};

  writer = Descriptor();  // or the pipe would never end
  const std::string text = reader.read_to_end().value_or("");
  int status = 1;
  waitpid(child, &status, 0);
  return {status == 0, text};
}

std::string ask_slurm(const Words& command) {
  const ToolOutput output = run_tool(command);
  if (output.ok) return output.text;
  throw Refusal("`" + join(command, " ") + "` failed with " + quote(join(split(output.text, "\n"), "; ")) +
                "; Slurm's commands must be on PATH and reach the controller");
}

std::string step_name(const Environment& slurm) {
  return slurm.get("SLURM_JOB_ID") + "." + slurm.get("SLURM_STEP_ID");
}

std::string field(const std::string& record, const std::string& name) {
  for (const auto& word : split(record, " \n")) {
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return "";
}

}  // namespace strain::spank
