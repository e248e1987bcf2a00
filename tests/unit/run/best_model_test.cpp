#include "trainer/run/saving/best_model.h"

#include <cmath>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/unit/config/command.h"
#include "trainer/checkpoint/catalog.h"
#include "trainer/checkpoint/pruner.h"

namespace strain::test {
namespace {

TrainFlags evaluating(const std::string& flags) {
  return train("--validation_file v --eval_strategy steps " + flags);
}

// The values are those of the metric "f1" after the steps 1, 2 and so on.
BestSoFar judged(const std::vector<double>& values, const std::string& flags) {
  BestSoFar best;
  int64_t step = 0;
  for (const double value : values)
    judge_evaluation(best, {++step, {{"loss", 1}, {"f1", value}}},
                     evaluating("--metric_for_best_model f1 " + flags).checkpoints.best, true);
  return best;
}

TEST_CASE("the metric and its direction have the defaults of transformers, except for errors") {
  const auto criterion = [](const std::string& flags) {
    return describe_criterion(evaluating(flags).checkpoints.best);
  };
  CHECK(criterion("--load_best_model_at_end") == "the lowest loss");
  CHECK(criterion("--early_stopping_patience 2") == "the lowest loss");
  CHECK(criterion("--metric_for_best_model eval_rewards/accuracies") == "the highest rewards/accuracies");
  CHECK(criterion("--metric_for_best_model eval_math_loss") == "the lowest math_loss");
  CHECK(criterion("--metric_for_best_model perplexity") == "the lowest perplexity");
  CHECK(criterion("--metric_for_best_model gen_len --greater_is_better false") == "the lowest gen_len");
  CHECK(evaluating("").checkpoints.best.metric.empty());
}

TEST_CASE("flags that cannot choose a best model are refused, or noted if they ask for none") {
  for (const char* flags :
       {"--load_best_model_at_end", "--early_stopping_patience 1", "--save_strategy best"})
    CHECK_THROWS_WITH(train(flags), has("Give --eval_strategy"));
  CHECK_THROWS_WITH(evaluating("--load_best_model_at_end --save_strategy no"), has("--save_strategy best"));
  CHECK_THAT(lines(train("--metric_for_best_model f1").notes), has("no effect without --eval_strategy"));
  CHECK_THAT(lines(evaluating("--greater_is_better").notes),
             has("no effect without --metric_for_best_model"));
  CHECK_THAT(lines(evaluating("--early_stopping_threshold 1").notes),
             has("no effect without --early_stopping_patience"));
}

TEST_CASE(
    "a tie or a value that is not finite is no gain, and a small gain is the best but tries the patience") {
  const BestSoFar tied = judged({NAN, 1, 3, 3, INFINITY, 2}, "");
  CHECK(tied.checkpoint.value().step == 3);
  CHECK(tied.evaluations_without_gain == 3);
  CHECK(judged({1, 3, 0.5, 2}, "--greater_is_better false").checkpoint.value().step == 3);

  const BestSoFar creeping = judged({1, 3, 3.25, 3.5}, "--early_stopping_threshold 0.25");
  CHECK(creeping.checkpoint.value().step == 4);
  CHECK(creeping.evaluations_without_gain == 2);
}

TEST_CASE("an evaluation counts once, not before training, and not with a diverged loss") {
  const BestModelFlags flags = evaluating("--metric_for_best_model f1").checkpoints.best;
  BestSoFar best;
  CHECK_FALSE(judge_evaluation(best, {0, {{"loss", 1}, {"f1", 9}}}, flags, true));
  CHECK(judge_evaluation(best, {1, {{"loss", 1}, {"f1", 1}}}, flags, true));
  for (int repeat = 0; repeat < 2; ++repeat)
    CHECK_FALSE(judge_evaluation(best, {2, {{"loss", NAN}, {"f1", 9}}}, flags, true));
  CHECK(best.evaluations_without_gain == 1);
  CHECK(judge_evaluation(best, {3, {{"loss", 1}, {"f1", 2}}}, flags, /*has_checkpoint=*/false));
  CHECK(best.checkpoint.value().step == 1);
}

TEST_CASE("the manifest keeps the best evaluation, with any score that is not finite") {
  const ScratchDir folder;
  RunState run{.totals = {.steps = 4}, .batch = {1, 1, 1}, .best = judged({0.1, 1.0 / 3, 0.2}, "")};
  run.best.value().checkpoint.value().scores.emplace_back("pearson", NAN);
  write_manifest(folder.path(), {run});
  const BestSoFar read = read_manifest(folder.path()).run.best.value();
  CHECK((read.value == 1.0 / 3 && read.judged_step == 3 && read.evaluations_without_gain == 1));
  CHECK(read.checkpoint.value().step == 2);
  CHECK(read.checkpoint.value().scores.at(1) == std::pair<std::string, double>("f1", 1.0 / 3));
  CHECK(std::isnan(read.checkpoint.value().scores.at(2).second));
}

TEST_CASE("the best checkpoint counts towards the limit, and is never pruned") {
  using Kept = std::vector<int64_t>;
  const auto kept = [](int64_t limit, int64_t best) {
    const ScratchDir output;
    for (int64_t step = 1; step <= 5; ++step) {
      std::filesystem::create_directory(output / checkpoint_name(step));
      write_manifest(output / checkpoint_name(step), {{.totals = {.steps = step}, .batch = {1, 1, 1}}});
    }
    Pruner(output.path(), limit).prune(5, best);
    return checkpoint_steps(output.path());
  };
  CHECK(kept(1, 2) == Kept{5, 2});
  CHECK(kept(1, 5) == Kept{5});
  CHECK(kept(2, 2) == Kept{5, 2});
  CHECK(kept(3, 1) == Kept{5, 4, 1});
  CHECK(kept(3, 4) == Kept{5, 4, 3});
}

TEST_CASE("the disk is checked as if every evaluation were the best") {
  const auto saves = [](const std::string& flags) {
    return Timeline(evaluating("--max_steps 13 --eval_steps 2 " + flags), 100, 1, {}).saves_ahead();
  };
  CHECK(saves("--save_steps 4 --early_stopping_patience 1") == 3);
  CHECK(saves("--save_steps 4 --load_best_model_at_end") == 6);
  CHECK(saves("--save_steps 5 --load_best_model_at_end") == 8);
  CHECK(saves("--save_strategy best") == 6);
}

}  // namespace
}  // namespace strain::test
