#include "trainer/run/timeline.h"

#include "tests/support/catch.h"
#include "tests/unit/config/command.h"

namespace strain::test {
namespace {

using Steps = std::vector<int64_t>;

Steps steps_where(const Timeline& timeline, bool (Timeline::*is_due)(int64_t) const, int64_t first = 1) {
  Steps steps;
  for (int64_t step = first; step <= timeline.total_steps(); ++step) {
    if ((timeline.*is_due)(step)) steps.push_back(step);
  }
  return steps;
}

TEST_CASE("an epoch's last step may be short, and --max_steps wins over the epochs") {
  CHECK(Timeline(train("--num_train_epochs 2"), 23, 6, {}).total_steps() == 8);
  CHECK(Timeline(train("--num_train_epochs 1.1"), 23, 6, {}).total_steps() == 5);
  CHECK(Timeline(train("--num_train_epochs 2 --max_steps 3"), 23, 6, {}).total_steps() == 3);
  CHECK(Timeline(train(""), 23, 6, {}).epoch_after(6) == 1.5);
}

TEST_CASE("an interval below 1 is a share of all steps, rounded up") {
  const Timeline timeline(train("--max_steps 10 --logging_steps 0.25 --logging_first_step --save_steps 5"),
                          100, 1, {});
  CHECK(steps_where(timeline, &Timeline::logs_after) == Steps{1, 3, 6, 9});
  CHECK(steps_where(timeline, &Timeline::saves_after) == Steps{5});
}

TEST_CASE("the last step is always evaluated, and step 0 only on request") {
  const auto evaluated = [](const std::string& flags) {
    return steps_where(Timeline(train("--validation_file v --max_steps 9 " + flags), 8, 2, {}),
                       &Timeline::evaluates_after, 0);
  };
  CHECK(evaluated("") == Steps{9});
  CHECK(evaluated("--eval_on_start --eval_strategy epoch") == Steps{0, 4, 8, 9});
  CHECK(evaluated("--eval_strategy steps --logging_steps 3") == Steps{3, 6, 9});
}

TEST_CASE("a run that resumes with another batch size still saves where its epochs end") {
  // 12 of the first epoch's 24 examples took 2 steps. At 4 a step the rest takes 3, and each later epoch 6.
  const Timeline timeline(train("--save_strategy epoch"), 24, 4, {.steps = 2, .records = 12});
  CHECK(timeline.total_steps() == 17);
  CHECK(steps_where(timeline, &Timeline::saves_after, 3) == Steps{5, 11});
  CHECK(timeline.epoch_after(5) == 1);
}

TEST_CASE("the saves that are counted ahead are those that then fall due") {
  const std::string flags = GENERATE("--save_strategy epoch", "--save_steps 3", "--save_strategy no");
  for (int64_t done = 0; done <= 14; ++done) {
    const Timeline timeline(train("--max_steps 12 " + flags), 10, 4, {.steps = done, .records = 3 * done});
    CAPTURE(flags, done);
    CHECK(timeline.total_steps() == std::max<int64_t>(done, 12));
    CHECK(timeline.saves_ahead() == std::ssize(steps_where(timeline, &Timeline::saves_after, done + 1)));
  }
}

}  // namespace
}  // namespace strain::test
