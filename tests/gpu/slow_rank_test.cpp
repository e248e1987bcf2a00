// Slows one rank of a real run, on the CPU and on the stand-in GPU that computes.
#include <unistd.h>

#include <array>

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

// Runs its arguments. On rank 1 it keeps stopping them, so that they run for a fifth of the time at most.
constexpr const char* kThrottle = R"sh(
    ((OMPI_COMM_WORLD_RANK == 1)) || exec "$@"
    exec {never}<> <(:)
    "$@" &
    rank=$!
    while kill -STOP $rank 2>/dev/null; do
        read -rt 0.008 -u $never
        kill -CONT $rank 2>/dev/null
        read -rt 0.002 -u $never
    done
    wait $rank)sh";

// At stage 3 the other rank waits for the slow one before every layer, and must not seem as slow for that.
TEST_CASE("the log names a rank that is slowed, and not the rank that waits for it", "[full]") {
  Place place = GENERATE(on_cpu(2), on_gpu(2));
  CAPTURE(place.words);
  place.words = Command{"bash", "-c", kThrottle, "throttle"} + place.words;
  const TinyModel model("llama",
                        {{"hidden_size", 128}, {"intermediate_size", 512}, {"num_hidden_layers", 4}});
  const Outcome outcome = model.run_ok(
      place, model.training(2, "out") + Command{"--zero_stage=3", "--per_device_train_batch_size=16",
                                                "--max_steps=30", "--eval_strategy=no"});
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  CHECK_THAT(outcome.err, has("strain: rank 1 on " + std::string(host.data()) + " is slow"));
  CHECK(occurrences(outcome.err, "is slow") == 1);
}

}  // namespace
}  // namespace strain::test
