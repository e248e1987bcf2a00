// These tests use values recorded from DeepSpeed and transformers, and configurations that people have
// published.
#include <map>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/unit/config/command.h"
#include "trainer/zero/loss_scaler.h"

namespace strain::test {
namespace {

using nlohmann::json;

std::string reference_text(const std::string& name) {
  return contents(source_dir() / "tests/reference" / name);
}
json reference(const std::string& name) { return json::parse(reference_text(name)); }

// Both sides use the same formula in double precision, and differ only in the order of operations.
Approx close_to(double value) { return Approx(value).epsilon(1e-12).margin(1e-18); }

TEST_CASE("DeepSpeed's schedules match its recorded values") {
  const json cases = reference("lr_schedules.json").at("cases");
  REQUIRE(cases.size() == 50);
  for (const json& recorded : cases) {
    const json& params = recorded.at("config").at("scheduler").at("params");
    INFO(recorded.at("config"));
    const Settings settings = configured(recorded.at("config").dump());
    if (recorded.contains("error")) {  // DeepSpeed refuses a warm-up of 0 or 4.0 steps; strain uses 2 and 4.
      json accepted = recorded.at("config");
      accepted["scheduler"]["params"]["warmup_num_steps"] =
          std::max(2, params.at("warmup_num_steps").get<int>());
      const Settings same = configured(accepted.dump());
      for (int update = 1; update < 9; ++update)
        CHECK(settings.schedule(update, 99) == same.schedule(update, 99));
      continue;
    }
    for (size_t i = 0; i < recorded.at("steps").size(); ++i) {
      const int64_t update = recorded["steps"][i];
      INFO("update " << update);
      // DeepSpeed's first update is off its own curve in two ways that strain corrects.
      const bool first = update == 1;
      const size_t rate_index = first && params.contains("warmup_min_ratio") ? 1 : i;
      CHECK(settings.schedule(update, 99) == close_to(recorded["lr"][rate_index]));
      if (!recorded.contains("beta1")) continue;
      const bool cycles = params.value("cycle_momentum", true);
      const double beta1 =
          first && cycles ? params.value("cycle_max_mom", 0.9) : recorded["beta1"][i].get<double>();
      CHECK(settings.betas(update).first == close_to(std::min(beta1, 0.9999)));  // DeepSpeed's can exceed 1.
      CHECK(settings.betas(update).second == close_to(recorded["beta2"][i]));
    }
  }
}

TEST_CASE("transformers' schedules match its recorded values") {
  const json record = reference("transformers_arguments.json");
  REQUIRE(record.at("schedules").size() == 20);
  for (const json& recorded : record["schedules"]) {
    const std::string flags = fmt::format("--learning_rate {} --lr_scheduler_type {} --warmup_steps {}",
                                          record["learning_rate"].dump(), recorded["type"].get<std::string>(),
                                          recorded["warmup_steps"].dump());
    INFO(flags);
    const Schedule schedule = resolve_settings(train(flags).engine, 1).schedule;
    const auto total = static_cast<int64_t>(recorded["lr"].size());
    for (int64_t update = 1; update <= total; ++update)
      CHECK(schedule(update, total) == close_to(recorded["lr"][update - 1]));
  }
}

TEST_CASE("every flag of TrainingArguments is known and its default is accepted") {
  const json defaults = reference("transformers_arguments.json").at("defaults");
  REQUIRE(defaults.size() > 100);
  std::string all;
  for (const auto& [name, value] : defaults.items()) {
    if (!value.is_null() && value.dump() != R"("")") {
      all += fmt::format("--{} {} ", name, value.is_string() ? value.get<std::string>() : value.dump());
      continue;
    }
    try {
      train("--" + name + " 1");
    } catch (const Error& error) {
      CHECK_THAT(error.what(), !has("is not a flag"));
    }
  }
  all.replace(all.find("--do_train false"), 16, "--do_train true");
  const auto summary = [](const TrainFlags& flags) {
    const Settings settings = resolve_settings(flags.engine, 1);
    return json{flags.num_train_epochs,
                flags.max_steps.value_or(-1),
                flags.seed,
                flags.report.logging_steps,
                flags.evaluation.per_device_eval_batch_size,
                flags.eval_strategy,
                settings.precision,
                settings.batch.micro_size,
                settings.batch.accumulation,
                settings.betas(1),
                settings.adam.epsilon,
                settings.adam.weight_decay,
                settings.max_grad_norm,
                settings.schedule(1, 9),
                settings.schedule(5, 9)}
        .dump();
  };
  CHECK(summary(train(all)) == summary(train("")));
}

TEST_CASE("batch sizes resolve as in DeepSpeed") {
  const json cases = reference("batch_triad.json").at("cases");
  REQUIRE(cases.size() == 75);
  for (const json& recorded : cases) {
    INFO(recorded);
    const json& given = recorded.at("given");
    const json& result = recorded.at("result");
    const int ranks = recorded.at("world_size");
    const auto resolve = [&] { return configured(given.dump(), "", ranks).batch; };
    // strain accepts more than DeepSpeed, which has no flags to fall back on and reads neither "auto" nor
    // "4".
    const bool lenient =
        result.value("error", "") == "TypeError" || result.value("message", "").starts_with("Either");
    if (lenient) {
      const BatchSettings batch = resolve();
      const json micro = given.value("train_micro_batch_size_per_gpu", json("auto"));
      CHECK(batch.micro_size == (micro == "auto" ? 8 : 4));
      CHECK(batch.global_size == batch.micro_size * batch.accumulation * ranks);
    } else if (result.contains("error") || result.at("train_micro_batch_size_per_gpu") == 2.5) {
      CHECK_THROWS_WITH(resolve(), has("ds.json, line 1: "));
    } else {
      const BatchSettings batch = resolve();
      CHECK(batch.global_size == result.at("train_batch_size").get<int64_t>());
      CHECK(batch.micro_size == result.at("train_micro_batch_size_per_gpu").get<int64_t>());
      CHECK(batch.accumulation == result.at("gradient_accumulation_steps").get<int64_t>());
    }
  }
}

TEST_CASE("Adam's settings resolve as in DeepSpeed") {
  const json cases = reference("adam_defaults.json").at("cases");
  REQUIRE(cases.size() == 32);
  for (const json& recorded : cases) {
    const std::string text = recorded.at("config").dump();
    INFO(text);
    if (recorded.contains("error")) {
      if (text.find("bogus") == std::string::npos) {
        CHECK_THROWS_WITH(configured(text), has("optimizer.params."));
      } else {
        CHECK_THAT(lines(configured(text).notes), has("bogus has no effect"));
      }
      continue;
    }
    const Settings settings = configured(text, "--zero_stage 2");
    CHECK(settings.schedule(1, 9) == recorded.at("lr").get<double>());
    CHECK(settings.betas(1) == recorded.at("betas").get<std::pair<double, double>>());
    CHECK(settings.adam.epsilon == recorded.at("eps").get<double>());
    CHECK(settings.adam.weight_decay == recorded.at("weight_decay").get<double>());
    CHECK(settings.adam.bias_correction == recorded.value("bias_correction", true));
    CHECK(settings.adam.decoupled == recorded.value("adam_w_mode", true));
    CHECK(settings.max_grad_norm == recorded.at("gradient_clipping").get<double>());
  }
}

TEST_CASE("the loss scale follows DeepSpeed's scaler") {
  const json cases = reference("loss_scale.json").at("cases");
  REQUIRE(cases.size() == 58);
  for (const json& recorded : cases) {
    INFO(recorded);
    LossScaler scaler(configured(json{{"fp16", recorded.at("fp16")}}.dump()));
    CHECK(scaler.scale() == recorded.at("initial").get<double>());
    const std::string overflows = recorded.at("overflow");
    size_t step = 0;
    for (const double scale : recorded.at("scale_after")) {
      CHECK(scaler.update(overflows.at(step++) == '1'));
      CHECK(scaler.scale() == scale);
    }
    if (recorded.contains("failed_at_step")) CHECK_FALSE(scaler.update(overflows.at(step) == '1'));
  }
}

TEST_CASE("the loss scale and the learning rate follow DeepSpeed's engine through overflows") {
  const json cases = reference("overflow_engine.json").at("cases");
  REQUIRE(cases.size() == 12);
  for (json recorded : cases) {
    // DeepSpeed's stage 0 ignores hysteresis, and its stage 3 misses an overflow in bf16.
    json& stage = recorded["config"]["zero_optimization"]["stage"];
    const bool fp16 = recorded["config"].contains("fp16");
    if (stage == 0 || (stage == 3 && !fp16)) continue;
    if (stage == 1) stage = 0;
    INFO(recorded);
    const Settings settings = configured(recorded["config"].dump());
    LossScaler scaler(settings);
    const std::string overflows = recorded.at("overflow");
    int64_t updates = 0;
    for (size_t step = 0; step < overflows.size(); ++step) {
      CHECK(settings.schedule(updates + 1, 99) == close_to(recorded["lr_before"][step]));
      CHECK(scaler.update(overflows[step] == '1'));
      CHECK(scaler.scale() == (fp16 ? recorded["scale_after"][step].get<double>() : 1));
      if (overflows[step] == '0') ++updates;
    }
  }
}

TEST_CASE("the three reference runs resolve") {
  const Settings a = configured(contents(source_dir() / "sbatch/run-a.ds.json"), "", 8);
  CHECK(a.precision == DType::kBf16);
  CHECK(a.zero.stage == 0);
  CHECK(a.batch.global_size == 16);
  CHECK(a.schedule(11, 250) == close_to(0.001 / 3));
  CHECK_THAT(lines(a.notes),
             has("optimizer.params.lr (the scheduler's warmup_max_lr, 0.001, sets the rate)"));

  const Settings b = configured(contents(source_dir() / "sbatch/run-b.ds.json"));
  CHECK(b.precision == DType::kFp16);
  CHECK(b.loss_scale.dynamic);

  const Settings c =
      configured(contents(source_dir() / "sbatch/run-c.ds.json"), "--lr_scheduler_type cosine", 8);
  CHECK(c.zero.stage == 2);
  CHECK(c.batch.accumulation == 1);
  CHECK(c.schedule_name == "cosine");
}

TEST_CASE("published configurations resolve or are refused by name") {
  const std::map<std::string, std::string> refusals{
      {"reject-llmaction-duplicate-keys", "duplicate key \"train_batch_size\""},
      {"reject-megatron-unfilled-template", "ZERO_STAGE"},
      {"reject-neox-unclosed-brace", "is not closed"},
      {"dse-lamb-bingbert", "\"Lamb\""},
      {"dse-onebitlamb", "\"OneBitLamb\""},
      {"internvl-zerooneadam", "\"ZeroOneAdam\""},
      {"neox-z2-comment-keys", "\"OneBitAdam\""},
      {"llamafactory-z2-autotp", "tensor parallelism"}};
  const std::map<std::string, std::string> warnings{
      {"dse-z3-deprecated-and-typo", "Did you mean cpu_offload_param?"},
      {"dse-z3-infinity-nvme", "Did you mean stage3_param_persistence_threshold?"},
      {"flagembedding-z2-misplaced-offload", "Did you mean offload_optimizer inside zero_optimization?"},
      {"hjson-dse-missing-comma", "unknown key cuda_visible_devices"}};
  int files = 0;
  for (const auto& file : std::filesystem::directory_iterator(corpus_dir() / "ds_configs")) {
    if (file.path().extension() != ".json") continue;
    ++files;
    const std::string name = file.path().stem();
    INFO(name);
    const auto notes = [&] { return lines(configured(contents(file.path())).notes); };
    if (refusals.contains(name)) {
      CHECK_THROWS_WITH(notes(), has(refusals.at(name)));
      continue;
    }
    CHECK((notes().find("warning") != std::string::npos) == warnings.contains(name));
    if (warnings.contains(name)) CHECK_THAT(notes(), has(warnings.at(name)));
  }
  CHECK(files == 35);
}

}  // namespace
}  // namespace strain::test
