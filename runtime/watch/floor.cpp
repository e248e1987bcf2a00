#include "runtime/watch/floor.h"

#include <fmt/core.h>

#include <chrono>
#include <sstream>

namespace strain {

std::string Claim::encoded() const {
  return fmt::format("{} {} {}", static_cast<int>(trouble), time_us, rank);
}

std::optional<Claim> Claim::decode(const std::string& text) {
  Claim claim{};
  int trouble = 0;
  if (!(std::istringstream(text) >> trouble >> claim.time_us >> claim.rank)) return std::nullopt;
  claim.trouble = static_cast<Trouble>(trouble);
  return claim;
}

void Floor::claim(Trouble trouble, std::string message) {
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  const std::scoped_lock lock(mutex_);
  const bool better = !claim_ || trouble < claim_->trouble;
  if (better && !yielded_) claim_ = {trouble, now, rank_};
  if (!message.empty() && (better || message_.empty())) message_ = std::move(message);
}

void Floor::consider(const std::optional<Claim>& theirs) {
  const std::scoped_lock lock(mutex_);
  if (theirs && theirs->rank != rank_ && (!claim_ || theirs->order() < claim_->order())) yielded_ = true;
}

std::optional<Claim> Floor::own_claim() const {
  const std::scoped_lock lock(mutex_);
  return claim_;
}

bool Floor::yielded() const {
  const std::scoped_lock lock(mutex_);
  return yielded_;
}

std::string Floor::message() const {
  const std::scoped_lock lock(mutex_);
  return message_;
}

}  // namespace strain
