#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <stdexcept>
#include <thread>

#include "tests/support/files.h"

namespace strain::test {
namespace {

using Clock = std::chrono::steady_clock;

std::vector<char*> pointers(std::vector<std::string>& words) {
  std::vector<char*> list;
  list.reserve(words.size() + 1);
  for (auto& word : words) list.push_back(word.data());
  list.push_back(nullptr);
  return list;
}

std::vector<std::string> environment_for(const RunOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!options.environment.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : options.environment) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

pid_t spawn(Command command, const RunOptions& options, const ScratchDir& streams) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 0, streams.write("in", options.input).c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, 1, streams.write("out", "").c_str(), O_WRONLY | O_APPEND, 0);
  posix_spawn_file_actions_addopen(&files, 2, streams.write("err", "").c_str(), O_WRONLY | O_APPEND, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  auto environment = environment_for(options);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, command.at(0).c_str(), &files, &attributes, pointers(command).data(),
                                 pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::runtime_error("cannot run " + command[0] + ": " + std::strerror(error));
  return pid;
}

std::optional<int> wait_until(pid_t pid, Clock::time_point deadline) {
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::runtime_error failure(const Command& command, const std::string& what, const Outcome& outcome) {
  std::string text;
  for (const auto& word : command) text += word + " ";
  return std::runtime_error(text + what + "\n" + outcome.out + outcome.err);
}

}  // namespace

Outcome run(const Command& command, const RunOptions& options) {
  const ScratchDir streams;
  const auto start = Clock::now();
  const pid_t pid = spawn(command, options, streams);
  const std::optional<int> status = wait_until(pid, start + options.deadline);
  if (!status) {
    // A launcher needs SIGTERM first, to take its ranks with it.
    kill(-pid, SIGTERM);
    if (!wait_until(pid, Clock::now() + std::chrono::seconds(5))) {
      kill(-pid, SIGKILL);
      waitpid(pid, nullptr, 0);
    }
  }
  Outcome outcome{status.value_or(-1), contents(streams / "out"), contents(streams / "err"),
                  std::chrono::duration<double>(Clock::now() - start).count()};
  if (!status) throw failure(command, "passed its deadline", outcome);
  return outcome;
}

Outcome run_ok(const Command& command, const RunOptions& options) {
  Outcome outcome = run(command, options);
  if (outcome.status != 0) throw failure(command, "ended with " + std::to_string(outcome.status), outcome);
  return outcome;
}

}  // namespace strain::test
