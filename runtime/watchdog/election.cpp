#include "runtime/watchdog/election.h"

#include <chrono>

#include "runtime/wire.h"

namespace strain {

std::string FailureClaim::encoded() const { return std::string(to_wire(*this)); }

std::optional<FailureClaim> FailureClaim::decode(const std::string& bytes) {
  if (bytes.size() != sizeof(FailureClaim)) return std::nullopt;
  return from_wire<FailureClaim>(bytes);
}

void Election::claim(FailureKind kind, std::string message) {
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  const std::scoped_lock lock(mutex_);
  const bool better = !claim_ || kind < claim_->kind;
  if (better && !lost_) claim_ = {kind, rank_, now};
  if (!message.empty() && (better || message_.empty())) message_ = std::move(message);
}

void Election::consider(const std::optional<FailureClaim>& theirs) {
  const std::scoped_lock lock(mutex_);
  if (theirs && theirs->rank != rank_ && (!claim_ || theirs->order() < claim_->order())) lost_ = true;
}

std::optional<FailureClaim> Election::own_claim() const {
  const std::scoped_lock lock(mutex_);
  return claim_;
}

bool Election::lost() const {
  const std::scoped_lock lock(mutex_);
  return lost_;
}

std::string Election::message() const {
  const std::scoped_lock lock(mutex_);
  return message_;
}

}  // namespace strain
