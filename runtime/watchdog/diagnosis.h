// These pure functions turn the replies to a status query into a message that names the ranks at fault.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "runtime/watchdog/progress_tracker.h"

namespace strain {

struct RankOnHost {
  int rank = 0;
  std::string host;  // "" if unknown
};

// Returns text such as "rank 3 on b" or "ranks 0-1,5 on a and 8 on b". The ranks must be in ascending order.
// After a few hosts, the remaining ranks are only counted.
std::string name_ranks(const std::vector<RankOnHost>& ranks);

// Describes a rendezvous that timed out. `absent` is empty if it is not known which ranks are missing.
std::string describe_missing_ranks(const std::vector<RankOnHost>& absent, std::chrono::milliseconds waited);

std::string describe_death(const std::string& name);

// Describes the timeout of an operation that involves no other rank.
std::string describe_stall(const Operation& operation, std::chrono::milliseconds waited);

// Identifies an operation that has timed out.
struct Overdue {
  Operation operation;
  OperationKind kind;
  int64_t number;
  std::chrono::milliseconds waited;
};

// Holds what a status query found out about one rank.
struct PolledRank {
  std::string host;
  std::optional<RankStatus> status;  // nothing if the rank did not answer
  bool ended = false;
};

// Returns the time since any rank last held a Busy. Returns nothing if a rank did not answer, because even a
// busy rank would have answered.
std::optional<std::chrono::milliseconds> since_anyone_was_busy(const std::vector<PolledRank>& ranks);

// Returns the number of the operation that this rank really waits in. It has not seen those from `oldest` to
// `latest` finish, but a blocked call into CUDA can hide that one has. If another rank has joined an
// operation and is now idle, that operation has finished.
int64_t first_unfinished(OperationKind kind, int64_t oldest, int64_t latest,
                         const std::vector<PolledRank>& ranks);

bool all_have_joined(const Overdue& overdue, const std::vector<PolledRank>& ranks);

// `ranks` has an entry for every rank of the job, or is empty if the ranks cannot query each other.
std::string describe_hang(const Overdue& overdue, const std::vector<PolledRank>& ranks);

}  // namespace strain
