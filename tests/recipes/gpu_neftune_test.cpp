// Tests NEFTune on the stand-in GPU that computes.
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

TEST_CASE("NEFTune adds the same noise on a GPU as on the CPU") {
  const TinyModel model(GENERATE("llama", "gpt2", "bert", "t5"));
  const Command plain{"--max_steps=2"}, noisy = plain + Command{"--neftune_noise_alpha=10"};
  const Figures expected = model.train(on_cpu(), "cpu", noisy);
  const Apart distance = apart(model.train(on_gpu(), "gpu", noisy), expected);
  CHECK(distance.loss < 1e-4);
  CHECK(distance.norm < 1e-4);
  CHECK(apart(model.train(on_cpu(), "plain", plain), expected).norm > 1e-3);
}

}  // namespace
}  // namespace strain::test
