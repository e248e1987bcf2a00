#include "trainer/run/saving/save_policy.h"

#include "tests/support/catch.h"

namespace strain::test {
namespace {

std::string decide(SavePolicy& policy, const StepOutcome& step, const RankEvents& events = {}) {
  // The events go through the votes, as they do in a run.
  const SaveDecision decision = policy.after_step(step, RankEvents::from_votes(events.to_votes()));
  return std::string(decision.waits ? "wait " : "") + (decision.saves ? "save" : "") +
         (decision.stops ? " stop" : "");
}

TEST_CASE_METHOD(SavePolicy, "a scheduled save waits for the one before, and a save by the clock does not") {
  CHECK(decide(*this, {}).empty());
  CHECK(decide(*this, {.is_scheduled = true}) == "save");
  CHECK(decide(*this, {.is_scheduled = true}, {.is_saving = true}) == "wait save");
  CHECK(decide(*this, {}, {.timer_expired = true, .is_saving = true}).empty());
  CHECK(decide(*this, {}, {.timer_expired = true}) == "save");
}

TEST_CASE_METHOD(SavePolicy, "a save that falls on a suspect step is put off until a sound one") {
  CHECK(decide(*this, {.is_scheduled = true, .is_suspect = true}).empty());
  CHECK(decide(*this, {.is_suspect = true}).empty());
  CHECK(decide(*this, {}) == "save");
  CHECK(decide(*this, {}).empty());
}

TEST_CASE_METHOD(SavePolicy, "a signal or the time limit saves and stops, whatever the step was") {
  CHECK(decide(*this, {.is_suspect = true}, {.signalled = true}) == "save stop");
  CHECK(decide(*this, {.is_last = true}, {.out_of_time = true, .is_saving = true}) == "wait save stop");
}

TEST_CASE_METHOD(SavePolicy,
                 "the last step is left to the end of the run, but a failed save is reported at once") {
  CHECK(decide(*this, {.is_scheduled = true, .is_last = true}).empty());
  CHECK(decide(*this, {.is_last = true}, {.save_failed = true}) == "wait ");
}

}  // namespace
}  // namespace strain::test
