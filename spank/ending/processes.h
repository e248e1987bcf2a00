// Finds and signals this host's processes through /proc.
#pragma once

#include <sys/types.h>

#include <optional>

namespace strain::spank {

// Returns 0 if the parent cannot be determined.
pid_t parent_of(pid_t process);

// Sends the signal once to each descendant of `ancestor` and each member of the process group `group`, except
// the calling process.
void signal_processes(int signal, std::optional<pid_t> ancestor, std::optional<pid_t> group = std::nullopt);

// A forked helper calls this so that it does not keep the step's output open.
void close_descriptors_except(int kept);

}  // namespace strain::spank
