// Tests that the results of training do not depend on the number of ranks.
#include "tests/oracle/training.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

// Only the order of fp32 sums differs with the number of ranks.
constexpr double kTolerance = 1e-5;

// With 13 records in batches of 6, each epoch ends with a batch of one, which leaves the other ranks without
// records. Adam's epsilon is large because the usual one would amplify the rounding of gradients near zero,
// and would hide an error in the gradient's scale.
Curve train_on(int ranks, const ScratchDir& scratch, const Command& flags) {
  const std::string output = scratch / "out";
  run_ok((ranks == 1 ? Command{} : mpirun(ranks)) + strain("train") + flags +
         Command{"--task=summarization", "--train_file", scratch.write("train.jsonl", records(13)),
                 "--per_device_train_batch_size", std::to_string(6 / ranks), "--num_train_epochs=3",
                 "--learning_rate=1e-2", "--adam_epsilon=1e-3", "--zero_stage=2", "--offload=cpu",
                 "--logging_steps=1", "--output_dir", output, "--overwrite_output_dir"});
  return read_curve(output);
}

void check_rank_counts_agree(const ScratchDir& scratch, const Command& flags, const Curve& alone) {
  REQUIRE(alone.size() == 9);
  for (const int ranks : {2, 3}) {
    CAPTURE(ranks);
    const Curve curve = train_on(ranks, scratch, flags);
    const Distance apart = distance(curve, alone);
    CHECK(apart.loss <= kTolerance);
    CHECK(apart.grad_norm <= kTolerance);
    for (size_t i = 0; i < curve.size(); ++i) CHECK(curve[i].tokens == alone[i].tokens);
  }
}

TEST_CASE("1, 2 and 3 ranks give the same losses and gradient norms") {
  const ScratchDir scratch;
  const Command flags{"--model_name_or_path", make_small_t5(scratch, 0), "--no_shuffle"};
  check_rank_counts_agree(scratch, flags, train_on(1, scratch, flags));
}

TEST_CASE("1, 2 and 3 ranks agree with dropout and shuffling on too") {
  const ScratchDir scratch;
  const Command flags{"--model_name_or_path", make_small_t5(scratch, 0.1)};
  check_rank_counts_agree(scratch, flags, train_on(1, scratch, flags));

  // This shows that dropout is really on. Without shuffling, only its masks depend on the seed.
  const Curve first = train_on(1, scratch, flags + Command{"--no_shuffle", "--seed=1"});
  const Curve second = train_on(1, scratch, flags + Command{"--no_shuffle", "--seed=2"});
  CHECK(distance(first, second).loss > 100 * kTolerance);
}

}  // namespace
}  // namespace strain::test
