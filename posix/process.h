// Starts child processes.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "posix/descriptor.h"

namespace strain {

// Returns the array that the exec functions take. It points into `words`.
inline std::vector<char*> to_argv(std::vector<std::string>& words) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  return argv;
}

// Both ends are closed on exec. If the pipe cannot be made, neither end is open and errno says why.
struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader, writer;
};

struct SpawnOptions {
  // The descriptors that become the child's standard streams. A stream that has none gets /dev/null.
  std::optional<int> input, output, errors;
  // NAME=VALUE entries. Without them the child inherits this process's environment.
  std::optional<std::vector<std::string>> environment;
  std::vector<int> blocked_signals;
  bool own_process_group = false;
};

struct Spawned {
  pid_t pid = 0;
  int error = 0;  // an errno value if the program could not be started
};

// Looks for command[0] on the PATH, and starts it without a shell. The caller must wait for the child.
inline Spawned spawn(std::vector<std::string> command, SpawnOptions options) {
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  const std::array sources{options.input, options.output, options.errors};
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (const std::optional<int> source = sources.at(stream)) {
      posix_spawn_file_actions_adddup2(&streams, *source, stream);
    } else {
      posix_spawn_file_actions_addopen(&streams, stream, "/dev/null", O_RDWR, 0);
    }
  }

  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : options.blocked_signals) sigaddset(&blocked, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  const int flags = (options.blocked_signals.empty() ? 0 : POSIX_SPAWN_SETSIGMASK) |
                    (options.own_process_group ? POSIX_SPAWN_SETPGROUP : 0);
  posix_spawnattr_setflags(&attributes, static_cast<short>(flags));

  Spawned child;
  child.error =
      posix_spawnp(&child.pid, command.at(0).c_str(), &streams, &attributes, to_argv(command).data(),
                   options.environment ? to_argv(*options.environment).data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
  return child;
}

}  // namespace strain
