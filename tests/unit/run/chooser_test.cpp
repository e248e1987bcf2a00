// Tests the choice of a plan, mostly for Llama-3-8B in bf16. Nothing is allocated.
#include "trainer/memory/chooser.h"

#include <numeric>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/unit/config/command.h"
#include "trainer/memory/advice.h"
#include "trainer/memory/margins.h"
#include "trainer/models/families.h"

namespace strain::test {
namespace {

using enum Offload;

constexpr int64_t kLayers = 32;

const Model& llama_8b() {
  static const Model model = [] {
    Fields fields("config.json");
    for (const auto& [key, value] : {std::pair{"model_type", "llama"},
                                     {"vocab_size", "128256"},
                                     {"hidden_size", "4096"},
                                     {"intermediate_size", "14336"},
                                     {"num_hidden_layers", "32"},
                                     {"num_attention_heads", "32"},
                                     {"num_key_value_heads", "8"}})
      fields.set(key, value);
    return make_model(fields, [](const std::string&, const std::string&) { return false; });
  }();
  return model;
}

AskedSettings resolved(const std::string& configuration, const std::string& flags, int ranks) {
  const ScratchDir folder;
  return resolve_asked(train("--deepspeed " + folder.write("ds.json", configuration) + " " + flags).engine,
                       ranks);
}

// A job on nodes of eight ranks, with micro-batches of one record unless the flags say otherwise.
struct Asked {
  int ranks = 8;
  double gibibytes = 80;  // of each device
  int64_t tokens = 8192;
  std::string flags;
  std::string configuration = "{}";
  bool on_gpu = true;
  double host_gibibytes = 1000;  // for each rank

  PlanRequest request() const {
    const auto [settings, open] =
        resolved(configuration, "--bf16 --per_device_train_batch_size 1 " + flags, ranks);
    const BatchShape record = BatchShape::of(1, tokens);
    return {{settings, ranks, {on_gpu, on_gpu}, BatchShape::of(settings.batch.micro_size, tokens)},
            open,
            record,
            record,
            std::gcd(ranks, 8)};
  }

  PlanFits fits() const {
    const auto bytes = [](double size) { return static_cast<int64_t>(size * (1 << 30)); };
    const MemorySizes sizes{bytes(gibibytes), bytes(on_gpu ? host_gibibytes : gibibytes)};
    return [sizes](const Scenario& scenario, const MemoryNeeds& needs) {
      return fits_sizes(needs, scenario, sizes);
    };
  }

  std::optional<Settings> fastest() const { return fastest_plan(llama_8b(), request(), fits()); }

  PlanChoice choice() const {
    const std::optional<Settings> found = fastest();
    REQUIRE(found);
    CHECK(fits_somehow(llama_8b(), request(), *found, fits()));
    return choice_of(*found);
  }

  std::string advice() const {
    return changes_between(llama_8b(), request(), cheapest_fit(llama_8b(), request(), fits()).value());
  }
};

TEST_CASE("a run with room to spare gets stage 1, and recomputes and offloads nothing") {
  CHECK(Asked{.tokens = 2048}.choice() == PlanChoice{1});
  CHECK(Asked{.tokens = 2048, .flags = "--gradient_checkpointing"}.choice() == PlanChoice{1});
}

TEST_CASE("with accumulation, stage 2 follows when stage 1's sums do not fit") {
  const std::string flags = "--gradient_accumulation_steps 4";
  CHECK(Asked{.tokens = 2048, .flags = flags}.choice() == PlanChoice{1});
  CHECK(Asked{.gibibytes = 60, .tokens = 2048, .flags = flags}.choice() == PlanChoice{2});
}

TEST_CASE("stage 3 inside a node comes before recomputation, unless too few tokens hide its gathers") {
  CHECK(Asked{.gibibytes = 66}.choice() == PlanChoice{3});
  Asked few{.tokens = 256, .flags = "--gradient_accumulation_steps 4"};
  Scenario stage_2 = few.request().whole;
  stage_2.settings.zero.stage = 2;
  few.gibibytes = static_cast<double>(gpu_bytes(needs_of(llama_8b(), stage_2), stage_2) - 1) / (1 << 30);
  CHECK(few.choice().stage == 2);
  CHECK(few.choice().recomputed_layers > 0);
}

TEST_CASE("one layer fewer than the chosen number would not fit") {
  int64_t before = 0;
  for (const double gibibytes : {56.0, 48.0, 40.0, 32.0}) {
    const Asked asked{.gibibytes = gibibytes};
    Settings chosen = asked.fastest().value();
    const int64_t layers = chosen.activations.recomputed_layers--;
    CAPTURE(gibibytes, layers);
    CHECK(layers > before);
    CHECK(layers < kLayers);
    CHECK_FALSE(fits_somehow(llama_8b(), asked.request(), chosen, asked.fits()));
    before = layers;
  }
}

TEST_CASE("a micro-batch is split before layers are recomputed, unless the user asks for recomputation") {
  const std::string flags = "--per_device_train_batch_size 8";
  CHECK(Asked{.tokens = 4096, .flags = flags}.choice().recomputed_layers == 0);
  const Asked checkpointing{.tokens = 4096, .flags = flags + " --gradient_checkpointing"};
  Scenario whole = checkpointing.request().whole;
  whole.settings = checkpointing.fastest().value();
  CHECK(whole.settings.activations.recomputed_layers > 0);
  CHECK(checkpointing.fits()(whole, needs_of(llama_8b(), whole)));
}

TEST_CASE("layers are recomputed first where each further pass would cross the network") {
  const Asked asked{.ranks = 64, .tokens = 4096, .flags = "--per_device_train_batch_size 8 --zero_stage 3"};
  CHECK(asked.choice().recomputed_layers > 0);
}

TEST_CASE("a few long records among short ones are split off, and cost no recomputation") {
  const Asked asked{.ranks = 64, .tokens = 4096, .flags = "--per_device_train_batch_size 8"};
  PlanRequest request = asked.request();
  request.typical = BatchShape::of(1, 256);
  CHECK(choice_of(fastest_plan(llama_8b(), request, asked.fits()).value()) == PlanChoice{1, 8});
}

TEST_CASE("the state is sharded within each node where that fits, and otherwise over all ranks") {
  CHECK(Asked{.ranks = 64, .tokens = 2048}.choice() == PlanChoice{1, 8});
  CHECK(Asked{.ranks = 64, .gibibytes = 40, .flags = "--gradient_accumulation_steps 4"}.choice().shard_size ==
        8);
  const PlanChoice tight = Asked{.ranks = 64, .gibibytes = 20, .tokens = 2048}.choice();
  CHECK((!tight.shard_size && tight.stage == 3 && tight.optimizer == kNone));
  // Nodes of eight and of four ranks have groups of four, and nodes of one rank have none.
  CHECK(Asked{.ranks = 12, .tokens = 512}.choice().shard_size == 4);
  CHECK_FALSE(Asked{.ranks = 9, .tokens = 512}.choice().shard_size);
}

TEST_CASE("offload is the last resort, and never goes to NVMe unasked") {
  const PlanChoice alone = Asked{.ranks = 1, .tokens = 2048}.choice();
  CHECK(alone == PlanChoice{1, {}, kCpu});
  const PlanChoice small = Asked{.ranks = 1, .gibibytes = 12, .tokens = 2048}.choice();
  CHECK((small.stage == 3 && small.optimizer == kCpu && small.parameters == kCpu));
  const PlanChoice long_sequences = Asked{.tokens = 262'144}.choice();
  CHECK((long_sequences.offloads_activations && long_sequences.optimizer == kNone));

  Asked small_host{.ranks = 1, .tokens = 2048, .host_gibibytes = 64};
  CHECK_FALSE(small_host.fastest());
  CHECK(small_host.advice() == "--offload nvme");
  small_host.flags = "--offload nvme";
  CHECK(small_host.choice().optimizer == kNvme);
}

TEST_CASE("a run on the CPU offloads nothing to the host") {
  Asked asked{.ranks = 1, .gibibytes = 100, .tokens = 512, .on_gpu = false};
  CHECK_FALSE(asked.fastest());
  const PlanChoice leanest = choice_of(leanest_plan(llama_8b(), asked.request(), INT64_MAX));
  CHECK((leanest.optimizer == kNone && leanest.parameters == kNone && !leanest.offloads_activations));
}

TEST_CASE("the leanest plan offloads only as much as the host holds") {
  const PlanRequest request = Asked{.ranks = 1}.request();
  CHECK(choice_of(leanest_plan(llama_8b(), request, INT64_MAX)) ==
        PlanChoice{3, {}, kCpu, kCpu, kLayers, true});
  CHECK(choice_of(leanest_plan(llama_8b(), request, int64_t{16} << 30)).optimizer == kNone);
}

TEST_CASE("what the user has set is obeyed") {
  const auto with = [](const std::string& flags, double gibibytes = 80) {
    return Asked{.ranks = 16, .gibibytes = gibibytes, .tokens = 2048, .flags = flags};
  };
  CHECK(with("--zero_stage 0").choice() == PlanChoice{0});
  CHECK(with("--zero_stage 3").choice() == PlanChoice{3});
  CHECK(with("--zero_shard_size 4").choice() == PlanChoice{1, 4});
  CHECK(with("--zero_shard_size 16").choice() == PlanChoice{1});
  CHECK(with("--offload cpu").choice().optimizer == kCpu);
  CHECK(with("--recompute_layers 5").choice() == PlanChoice{1, 8, kNone, kNone, 5});
  CHECK(with("--activation_offloading").choice() == PlanChoice{1, 8, kNone, kNone, kAllLayers, true});
  CHECK(with("", 22).choice().recomputed_layers > 0);
  const PlanChoice forbidden = with("--gradient_checkpointing false", 22).choice();
  CHECK((forbidden.recomputed_layers == 0 && forbidden.optimizer == kCpu));
  CHECK_FALSE(with("--gradient_checkpointing false --offload none", 22).fastest());
}

TEST_CASE("a configuration that gives a stage also settles the groups and the offload") {
  const auto open = [](const std::string& zero, const std::string& flags = "") {
    return names_of(resolved(R"({"zero_optimization": )" + zero + "}", flags, 16).open);
  };
  using Names = std::vector<std::string>;
  const Names of_activations{"gradient_checkpointing", "recompute_layers", "activation_offloading"};
  for (const char* zero : {R"({"stage": 2})", R"({"stage": 0})", "true", "false"})
    CHECK(open(zero) == of_activations);
  CHECK(open(R"({"stage": 2})", "--zero_stage 3") == of_activations);
  for (const char* zero : {"{}", R"({"stage": "auto"})"}) CHECK(open(zero).size() == 7);
  CHECK(open(R"({"offload_optimizer": {"device": "none"}, "mics_shard_size": 4})") ==
        Names{"zero_stage", "offload_param", "gradient_checkpointing", "recompute_layers",
              "activation_offloading"});
  CHECK(open("{}", "--zero_stage 3 --recompute_layers 2 --activation_offloading false") ==
        Names{"offload_optimizer", "offload_param"});
}

TEST_CASE("where the memory is unknown, only --gradient_checkpointing recomputes, and then all layers") {
  const auto chosen = [](const std::string& flags) {
    const auto [settings, open] = resolved("{}", flags, 16);
    return choice_of(plan_without_limits(settings, open));
  };
  CHECK(chosen("") == PlanChoice{1});
  CHECK(chosen("--gradient_checkpointing --zero_stage 2") == PlanChoice{2, {}, kNone, kNone, kAllLayers});
}

TEST_CASE("advice names only the user's own settings, and following it gives the advised plan") {
  CHECK(Asked{.gibibytes = 40}.advice().empty());
  for (auto [asked, expected] : std::vector<std::pair<Asked, std::string>>{
           {{.gibibytes = 32, .flags = "--zero_stage 1 --offload none"}, "--zero_stage 3"},
           {{.ranks = 16, .tokens = 512, .flags = "--zero_stage 3"}, "--zero_stage 1 --zero_shard_size 8"},
           {{.ranks = 1, .tokens = 512, .flags = "--offload none"}, "--offload cpu"},
           {{.gibibytes = 40, .flags = "--gradient_checkpointing false"},
            "--gradient_checkpointing --recompute"}}) {
    const std::string advice = asked.advice();
    CHECK_THAT(advice, Catch::StartsWith(expected));
    const PlanChoice advised = choice_of(cheapest_fit(llama_8b(), asked.request(), asked.fits()).value());
    asked.flags += " " + advice;
    CHECK(asked.choice() == advised);
  }
  const Asked configured_stage{
      .ranks = 1, .gibibytes = 12, .tokens = 512, .configuration = R"({"zero_optimization": {"stage": 3}})"};
  CHECK_THAT(configured_stage.advice(), has(R"(--offload cpu and "offload_param": {"device": "cpu"})"));
}

}  // namespace
}  // namespace strain::test
