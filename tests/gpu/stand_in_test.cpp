// Tests the stand-in GPU itself: the faults that it notices, and the command that runs a program on it.
#include <fmt/core.h>

#include <csignal>
#include <ranges>

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

Command fake_gpu(const Command& options) {
  return Command{python(), source_dir() / "scripts/fake_gpu.py", "--build", build_dir()} + options;
}

TEST_CASE("selftest holds on the stand-in GPU") {
  const Outcome outcome =
      run_ok(fake_gpu({"--gpu=H100", "strain", "selftest"}),
             {.environment = {{"OMP_NUM_THREADS", "1"}}, .deadline = std::chrono::seconds(550)});
  CHECK_THAT(outcome.out, has("stand-in H100") && !has("FAILED"));
}

TEST_CASE("a missing wait for an upload, a download or a collective gives a wrong loss") {
  std::string forgotten, offload;
  int ranks = 0, stage = 0;
  std::tie(forgotten, ranks, stage, offload) =
      GENERATE(table<std::string, int, int, std::string>({{"stream:upload", 1, 2, "cpu"},
                                                          {"thread:download", 1, 2, "cpu"},
                                                          {"thread:upload", 1, 2, "cpu"},
                                                          {"stream:collective", 3, 3, "none"}}));
  CAPTURE(forgotten);
  const TinyModel model("llama", {{"num_hidden_layers", 6}});
  const Command flags = model.zero(stage, offload);
  const Figures expected = model.train(on_cpu(), "cpu", flags);
  const auto goes_wrong = [&](int seed, const std::string& waits) {
    Place place = on_gpu(ranks, seed, "forgetful");
    place.words.push_back("FORGET_WAITS=" + waits);
    const std::string output = fmt::format("{} {}", waits, seed);
    const Outcome outcome = model.run(place, model.training(ranks, output) + flags);
    // strain stops by itself once its loss is not finite.
    return occurrences(outcome.err, "finite") > 0 || apart(model.figures(output), expected).loss > 1e-5;
  };
  CHECK_FALSE(goes_wrong(1, "none"));
  // As on a real GPU, some orders make the race harmless, so several seeds are tried.
  CHECK(std::ranges::any_of(std::views::iota(1, 25), [&](int seed) { return goes_wrong(seed, forgotten); }));
}

TEST_CASE("a PyTorch program gets right values, poison in fresh memory, and an error for what has no twin") {
  const Outcome outcome =
      run(fake_gpu({"--memory=1.5G", "python", source_dir() / "tests/gpu/torch_on_stand_in.py"}),
          {.environment = {{"OMP_NUM_THREADS", "1"}}});
  CAPTURE(outcome.err);
  CHECK(outcome.out == "all checks hold\n");
  CHECK_THAT(outcome.err, has("stand-in GPU: aten::mm.dtype has no twin"));
  CHECK(outcome.status == 128 + SIGABRT);
}

TEST_CASE("fake-gpu counts launches and the allocator's peaks, and passes on the command's status") {
  const TinyModel model("llama");
  const auto totals = [&](int steps) {
    model.run_ok({.words = fake_gpu({"--count", model / "totals.json"})},
                 model.training(1, std::to_string(steps)) +
                     Command{fmt::format("--max_steps={}", steps), "--eval_steps=100"});
    return nlohmann::json::parse(contents(model / "totals.json")).get<std::map<std::string, int64_t>>();
  };
  const auto two = totals(2), four = totals(4);
  CHECK(four.at("launches") > two.at("launches") + 100);
  CHECK(four.at("launches") == four.at("kernels") + four.at("matrix_products") + four.at("device_copies"));
  // The model has 74,048 parameters, each with a weight, a gradient, a master weight and two moments.
  CHECK(four.at("peak_allocated_bytes") > int64_t{74'048} * 20);
  CHECK(four.at("peak_reserved_bytes") >= four.at("peak_allocated_bytes"));

  CHECK(run(fake_gpu({"--count", model / "none.json", "sh", "-c", "exit 3"})).status == 3);
  CHECK_THAT(run(fake_gpu({"--memory=80", "true"})).err, has("\"80\" is not a size"));
  CHECK_THAT(run(fake_gpu({"no-such-program"})).err, has("no-such-program") && has("No such file"));
}

}  // namespace
}  // namespace strain::test
