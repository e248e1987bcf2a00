#include "trainer/run/saving/save_policy.h"

namespace strain {

StepVotes RankEvents::to_votes() const {
  const auto vote = [](bool yes) { return yes ? 1.0 : 0.0; };
  return {vote(signalled), vote(out_of_time), vote(timer_expired), vote(is_saving), vote(save_failed)};
}

RankEvents RankEvents::from_votes(const StepVotes& sums) {
  return {sums[0] > 0, sums[1] > 0, sums[2] > 0, sums[3] > 0, sums[4] > 0};
}

SaveDecision SavePolicy::after_step(const StepOutcome& step, const RankEvents& events) {
  const bool stops = events.signalled || events.out_of_time;
  // A checkpoint by the clock can wait for a later step, so it never holds training up for the one before.
  const bool is_due = is_postponed_ || step.is_scheduled || (events.timer_expired && !events.is_saving);
  const bool saves = stops || (is_due && !step.is_suspect && !step.is_last);
  is_postponed_ = is_due && !saves;
  return {.waits = events.save_failed || (saves && events.is_saving), .saves = saves, .stops = stops};
}

}  // namespace strain
