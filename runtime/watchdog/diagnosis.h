// From the answers to a roll call to the message that names who holds the job up: pure functions.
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

// "rank 3 on b", or "ranks 0-1,5 on a and 8 on b". The ranks ascend. Past a few hosts, the rest are counted.
std::string name_ranks(const std::vector<RankOnHost>& ranks);

// For a meeting that `absent` have not come to. It may be empty, if they cannot be known.
std::string describe_missing_ranks(const std::vector<RankOnHost>& absent, std::chrono::milliseconds waited);

std::string describe_death(const std::string& name);

// For an operation that involves no other rank.
std::string describe_stall(const Operation& operation, std::chrono::milliseconds waited);

struct Overdue {
  Operation operation;
  OperationKind kind;
  int64_t number;
  std::chrono::milliseconds waited;
};

struct PolledRank {
  std::string host;
  std::optional<RankStatus> status;  // nothing if it did not answer
  bool ended = false;
};

// How long ago any rank did work that may take any time. Nothing if one did not answer: no work excuses that.
std::optional<std::chrono::milliseconds> since_anyone_was_busy(const std::vector<PolledRank>& ranks);

// The number of the operation that this rank really waits in, among those from `oldest` to `latest` that it
// has not seen end. A blocked call into CUDA can hide that one has ended, but a rank that is idle past it
// shows that it has.
int64_t first_unfinished(OperationKind kind, int64_t oldest, int64_t latest,
                         const std::vector<PolledRank>& ranks);

bool all_have_joined(const Overdue& overdue, const std::vector<PolledRank>& ranks);

// `ranks` are all of the job's, or none if they could not be called.
std::string describe_hang(const Overdue& overdue, const std::vector<PolledRank>& ranks);

}  // namespace strain
