// Compares the GPU path's values, on the stand-in that computes, with those of one rank on the CPU.
#include <fmt/core.h>

#include <array>
#include <map>
#include <regex>
#include <set>

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

struct Offload {
  const char *optimizer, *parameters;
};
constexpr std::array kOffloads{Offload{"none", "none"}, Offload{"cpu", "none"}, Offload{"nvme", "none"},
                               Offload{"cpu", "cpu"}, Offload{"nvme", "nvme"}};

struct Precision {
  const char* flag;
  Apart allowed;
};
// Each allows two to six times the largest difference that rounding gives in the full suite, which the test
// program prints with --success.
constexpr std::array kPrecisions{Precision{"--bf16=false", {2e-7, 1.5e-6}},
                                 Precision{"--bf16", {1.5e-3, 1e-2}}, Precision{"--fp16", {5e-4, 2e-3}}};

// A Case has one value for each of these axes.
enum Axis { kFamily, kStage, kOffload, kPrecision, kThreeRanks, kAccumulates, kRecomputes, kAxes };
using Case = std::array<int, kAxes>;

std::vector<Case> all_cases() {
  const Case sizes{static_cast<int>(families().size()), 4, kOffloads.size(), kPrecisions.size(), 2, 2, 2};
  std::vector<Case> cases{Case{}};
  for (int axis = 0; axis < kAxes; ++axis) {
    for (Case each : std::exchange(cases, {})) {
      for (each[axis] = 0; each[axis] < sizes[axis]; ++each[axis]) cases.push_back(each);
    }
  }
  // Only stage 3 offloads parameters.
  std::erase_if(cases, [](const Case& each) { return each[kStage] < 3 && each[kOffload] >= 3; });
  return cases;
}

// Returns cases that cover every pair of values of different axes. It greedily takes the case that adds the
// most pairs.
std::vector<Case> pairwise_cover() {
  const auto pairs_of = [](const Case& each) {
    std::vector<int> pairs;
    for (int first = 0; first < kAxes; ++first) {
      for (int second = 0; second < first; ++second)
        pairs.push_back(((first * kAxes + second) * 64 + each[first]) * 64 + each[second]);
    }
    return pairs;
  };
  std::vector<Case> cover;
  std::set<int> met;
  for (const std::vector<Case> cases = all_cases();;) {
    const Case* best = nullptr;
    for (std::ptrdiff_t most = 0; const Case& each : cases) {
      const auto added = std::ranges::count_if(pairs_of(each), [&](int pair) { return !met.contains(pair); });
      if (added > most) std::tie(best, most) = std::pair(&each, added);
    }
    if (best == nullptr) return cover;
    cover.push_back(*best);
    for (const int pair : pairs_of(*best)) met.insert(pair);
  }
}

// Returns every combination of family, stage, offload, precision and rank count. The other two axes
// alternate.
std::vector<Case> every_combination() {
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, [](const Case& each) {
    const int turn = each[kFamily] + each[kStage] + each[kOffload] + each[kPrecision] + each[kThreeRanks];
    return each[kAccumulates] != turn % 2 || each[kRecomputes] != turn / 2 % 2;
  });
  return cases;
}

void check_close(const Figures& found, const Figures& expected, const Precision& precision) {
  CAPTURE(found.losses, expected.losses, found.norms, expected.norms, found.held_out, expected.held_out);
  CHECK(apart(found, expected).loss <= precision.allowed.loss);
  CHECK(apart(found, expected).norm <= precision.allowed.norm);
}

// Between them, these families have every part and op that runs on a GPU.
bool has_own_parts(const std::string& family) {
  static const std::set<std::string> kChosen{
      "t5", "bert", "btlm", "llama", "gemma2", "gemma4_text", "gpt_oss", "qwen3_5_moe_text", "modernbert"};
  return kChosen.contains(family);
}

std::vector<Case> cases_of(const std::string& family, std::vector<Case> cases) {
  const auto index =
      std::ranges::count_if(families(), [&](const std::string& other) { return other < family; });
  std::erase_if(cases, [&](const Case& each) { return each[kFamily] != index; });
  REQUIRE(cases.size() >= kOffloads.size());
  return cases;
}

void check_training(const std::string& family, std::span<const Case> cases) {
  CAPTURE(family);
  const TinyModel model(family);
  std::map<int, Figures> expected;
  int runs = 0;
  for (const Case& each : cases) {
    if (const int precision = each[kPrecision]; !expected.contains(precision)) {
      expected[precision] = model.train(on_cpu(), fmt::format("cpu{}", precision),
                                        model.zero(0) + Command{kPrecisions[precision].flag});
    }
    const Place place = on_gpu(each[kThreeRanks] == 1 ? 3 : 1, /*seed=*/++runs);
    const Offload offload = kOffloads[each[kOffload]];
    const int micro_batches = 1 + each[kAccumulates];
    const Command flags{kPrecisions[each[kPrecision]].flag,
                        fmt::format("--gradient_accumulation_steps={}", micro_batches),
                        fmt::format("--per_device_train_batch_size={}", 6 / place.ranks / micro_batches),
                        fmt::format("--recompute_layers={}", each[kRecomputes] == 1 ? 99 : 0)};
    CAPTURE(place.ranks, place.words, each[kStage], offload.optimizer, offload.parameters, flags);
    const Figures found =
        model.train(place, fmt::format("gpu{}", runs),
                    model.zero(each[kStage], offload.optimizer, offload.parameters) + flags);
    check_close(found, expected[each[kPrecision]], kPrecisions[each[kPrecision]]);
  }
}

// A trained model's choices are clear enough to come out the same after rounding.
void check_evaluation_and_generation(const std::string& family) {
  CAPTURE(family);
  const TinyModel model(family);
  model.train(on_cpu(), "trained",
              {"--max_steps=60", "--max_train_samples=3", "--per_device_train_batch_size=3",
               "--eval_steps=60", "--learning_rate=0.01"});
  std::istringstream records(contents(model / "records.jsonl"));
  Command prompts;
  for (std::string line; prompts.size() < 3 && std::getline(records, line);) {
    const std::string text = nlohmann::json::parse(line).at("text");
    prompts.push_back("--prompt=" +
                      (family == "t5" ? text : text.substr(0, text.find(' ', 8 + 4 * prompts.size()))));
  }
  const Command trained{"--model_name_or_path=" + model / "trained"};
  const Command evaluate =
      Command{"evaluate", "--json", "--validation_file=" + model / "records.jsonl", "--max_eval_samples=11"} +
      trained + model.task();
  const auto loss = [&](const Place& place) {
    return nlohmann::json::parse(model.run_ok(place, evaluate).out).at("loss").get<double>();
  };
  CHECK(loss(on_gpu(3)) == Approx(loss(on_cpu())).epsilon(1e-5));
  if (is_encoder(family)) return;
  for (const Command& way : {Command{"--bf16"}, Command{"--num_beams=3"}}) {
    CAPTURE(way);
    const Command generate =
        Command{"generate", "--max_new_tokens=20", "--min_new_tokens=1"} + trained + prompts + way;
    const std::string expected = model.run_ok(on_cpu(), generate).out;
    CHECK(expected.size() > 10);
    CHECK(model.run_ok(on_gpu(), generate).out == expected);
  }
}

// The families are dealt to several test cases, which can run side by side. `own_parts` chooses among them.
std::vector<std::string> families_in(size_t part, std::optional<bool> own_parts, size_t parts = 4) {
  std::vector<std::string> all = families(), some;
  std::erase_if(all, [&](const std::string& family) { return own_parts == !has_own_parts(family); });
  for (size_t i = part; i < all.size(); i += parts) some.push_back(all[i]);
  return some;
}

#define TEST_CASE_IN_PARTS(name, tags) TEMPLATE_TEST_CASE_SIG(name, tags, ((int part), part), 0, 1, 2, 3)

TEST_CASE_IN_PARTS("each part of a model trains on GPUs as on the CPU with every pair of settings", "") {
  const std::vector<Case> cover = pairwise_cover();
  for (const std::string& family : families_in(part, /*own_parts=*/true))
    check_training(family, cases_of(family, cover));
  for (const std::string& family : families_in(part, /*own_parts=*/false))
    check_training(family, std::span<const Case>(cases_of(family, cover)).first(1));
}

// A family takes minutes, so this has more parts, to keep each within the time limit.
TEMPLATE_TEST_CASE_SIG("each family trains on GPUs as on the CPU with every combination of settings",
                       "[full]", ((int part), part), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) {
  const std::string family = GENERATE(from_range(families_in(part, std::nullopt, /*parts=*/16)));
  check_training(family, cases_of(family, every_combination()));
}

TEST_CASE_IN_PARTS("each part of a model is evaluated and generates on GPUs as on the CPU", "") {
  check_evaluation_and_generation(GENERATE(from_range(families_in(part, /*own_parts=*/true))));
}

TEST_CASE_IN_PARTS("every other family is evaluated and generates on GPUs as on the CPU", "[full]") {
  check_evaluation_and_generation(GENERATE(from_range(families_in(part, /*own_parts=*/false))));
}

TEST_CASE("Gemma 4's experts train on a GPU as on the CPU") {
  const TinyModel model(
      "gemma4_text",
      {{"enable_moe_block", true}, {"num_experts", 5}, {"top_k_experts", 2}, {"moe_intermediate_size", 12}});
  check_close(model.train(on_gpu(), "gpu", {"--recompute_layers=99"}), model.train(on_cpu(), "cpu"),
              kPrecisions[0]);
}

TEST_CASE("there is a tiny model of every family that strain trains") {
  const TinyModel model("llama", {{"model_type", "unknown"}});
  const std::string refusal = model.run(on_cpu(), model.training(1, "out")).err;
  std::smatch listed;
  REQUIRE(std::regex_search(refusal, listed, std::regex("strain implements ([^.]*)")));
  CHECK(occurrences(listed[1], ",") + 1 == std::ssize(families()));
}

TEST_CASE("the comparison with the CPU notices a learning rate that is a tenth too high") {
  const TinyModel model("llama");
  const Apart found = apart(model.train(on_gpu(), "gpu", {"--bf16", "--learning_rate=0.0033"}),
                            model.train(on_cpu(), "cpu", {"--bf16"}));
  CHECK(found.loss > kPrecisions[1].allowed.loss);
}

TEST_CASE("an H100 and a GPU with no flash attention train as the CPU does") {
  const TinyModel model("mistral");
  const Command flags = model.zero(2) + Command{"--fp16"};
  const Figures expected = model.train(on_cpu(), "cpu", flags);
  for (const char* setting : {"FAKE_GPU_MODEL=H100", "FAKE_GPU_CAPABILITY=75"}) {
    CAPTURE(setting);
    Place place = on_gpu();
    place.words.emplace_back(setting);
    check_close(model.train(place, setting, flags), expected, kPrecisions[2]);
  }
}

TEST_CASE("a run goes on from its checkpoints on GPUs, on another number of them, and on the CPU") {
  const auto [family, stage, offload, precision] =
      GENERATE(table<std::string, int, int, int>({{"t5", 3, 0, 0}, {"qwen2", 2, 1, 1}, {"btlm", 1, 2, 2}}));
  CAPTURE(family, stage, offload, precision);
  const TinyModel model(family);
  const Command flags = model.zero(stage, kOffloads[offload].optimizer) +
                        Command{kPrecisions[precision].flag, "--lr_scheduler_type=constant",
                                "--save_strategy=steps", "--save_steps=1"};
  const Figures expected = model.train(on_cpu(), "whole", flags + Command{"--max_steps=8"});
  Figures found;
  for (int steps = 0; const Place& place : {on_gpu(3), on_gpu(1), on_cpu(), on_gpu(3)}) {
    found = model.train(place, "in parts", flags + Command{fmt::format("--max_steps={}", steps += 2)});
  }
  check_close(found, expected, kPrecisions[precision]);
}

}  // namespace
}  // namespace strain::test
