#include "trainer/run/resume.h"

#include "tests/support/catch.h"
#include "tests/unit/config/command.h"

namespace strain::test {
namespace {

// The run was saved with a learning rate of 0.001 and the data "a".
Changes changes_with(const std::string& flags, const std::string& data = "a",
                     int64_t data_rules = kDataRules) {
  const RunState saved{
      .total_steps = 100,
      .compared_settings =
          joined({{kTrainingData, "a"}},
                 settings_of_training(resolve_settings(train("--learning_rate 0.001").engine, 1), 100)),
      .data_rules = data_rules};
  const TrainFlags now = train("--learning_rate 0.001 " + flags);
  return changes_since(saved, {{kTrainingData, data}}, resolve_settings(now.engine, 1), now.data.recipe);
}

TEST_CASE("the stage, the offload and the way that a batch is divided are no change to a run") {
  CHECK(lines(changes_with("--zero_stage 3 --offload cpu --gradient_checkpointing").descriptions).empty());
  CHECK(lines(changes_with("--per_device_train_batch_size 2 --gradient_accumulation_steps 4").descriptions)
            .empty());
}

TEST_CASE("each change to a run's maths is named with both values") {
  const Changes changes = changes_with("--learning_rate 0.002 --bf16");
  CHECK(lines(changes.descriptions) ==
        "precision was fp32, and is now bf16\nlearning_rate was 0.001, and is now 0.002");
  CHECK(changes.has_new_precision);
  CHECK_FALSE(changes_with("--learning_rate 0.002").has_new_precision);
}

TEST_CASE("where the first release made other examples, the task says what it now does differently") {
  CHECK(lines(changes_with("--task clm", "b").descriptions) == "the training data was a, and is now b");
  CHECK_THAT(
      lines(changes_with("--task clm", "b", 1).descriptions),
      has("strain ends each document with the EOS token (--separate_documents false does not), tokenizes"));
  CHECK_THAT(lines(changes_with("", "b", 1).descriptions),
             has("strain tokenizes as AutoTokenizer does, and holds"));
}

}  // namespace
}  // namespace strain::test
