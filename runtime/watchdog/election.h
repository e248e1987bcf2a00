// Which of the ranks that have something to report gets to speak, so that the user hears one cause.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

namespace strain {

// From the likeliest to be the first cause to the least.
enum class FailureKind {
  kRankDied,   // another rank has gone without a word
  kPrimary,    // this rank has failed, or has found who hangs
  kSecondary,  // a transfer has failed, probably because of one of the above
};

// The least claim wins. Clocks that differ can change which one that is, but not that all ranks agree on it.
struct FailureClaim {
  FailureKind kind;
  int rank;
  int64_t time_us;

  auto order() const { return std::tuple(kind, time_us, rank); }

  std::string encoded() const;
  static std::optional<FailureClaim> decode(const std::string& bytes);
};

// A rank shows its claim to all the others, and speaks unless it has seen a better one. One that has seen a
// better one claims nothing more, so of any two ranks that can reach each other only one speaks.
class Election {
 public:
  explicit Election(int rank) : rank_(rank) {}

  // Keeps the better of this claim and an earlier one. An empty message stands for one that is to follow.
  void claim(FailureKind kind, std::string message);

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
