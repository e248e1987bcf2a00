// Elects the one rank that prints a failure, so that the user sees the first cause and not its effects.
//
// A simpler rule would not give exactly one message. A fixed rank cannot print or arbitrate, because it may
// be the one that has died or been cut off. Delays alone cannot decide, because ranks notice a failure at
// unrelated times. The launcher cannot choose either, because plain srun and mpirun run none of our code.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

namespace strain {

// The kinds are ordered from the most likely to be the first cause to the least likely.
enum class FailureKind {
  kRankDied,   // Another rank has vanished without saying goodbye.
  kPrimary,    // This rank has failed, or has found a hang.
  kSecondary,  // A transfer has failed, probably because of one of the above.
};

// A rank's claim to be the one that prints. The claim with the lowest order() wins. If the hosts' clocks
// differ, another claim may win, but all ranks still agree on the winner.
struct FailureClaim {
  FailureKind kind;
  int rank;
  int64_t time_us;

  auto order() const { return std::tuple(kind, time_us, rank); }

  std::string encoded() const;
  static std::optional<FailureClaim> decode(const std::string& bytes);
};

// Holds one rank's side of the election. A rank that has a failure to report sends its claim to all the
// others, which reply with their own claims. It prints unless it has seen a better claim. A rank that has
// lost makes no further claim, so of any two ranks that can reach each other only one prints.
class Election {
 public:
  explicit Election(int rank) : rank_(rank) {}

  // Makes a claim for this rank, unless its earlier claim is as good. The message may be empty if a later
  // call will supply it.
  void claim(FailureKind kind, std::string message);

  // Compares another rank's claim with this rank's. This rank loses if its own is worse, or if it has none.
  void consider(const std::optional<FailureClaim>& theirs);

  std::optional<FailureClaim> own_claim() const;
  bool lost() const;
  std::string message() const;

 private:
  int rank_;
  mutable std::mutex mutex_;
  std::optional<FailureClaim> claim_;
  std::string message_;
  bool lost_ = false;
};

}  // namespace strain
