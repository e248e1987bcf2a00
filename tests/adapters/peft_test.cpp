// Compares strain's adapters with PEFT's. with_peft.py runs both, and this file judges its figures.
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

// Both sides compute in fp32, and differ only in the order of their sums. This is three times the largest
// difference that the cases show.
constexpr double kFp32Bound = 5e-6;

void check_new_adapter(const nlohmann::json& made) {
  CHECK(made["shapes"][0] == made["shapes"][1]);
  CHECK(made["scales"][0] == made["scales"][1]);
  CHECK(made["largest_b"] == 0);
  // These are in units of PEFT's bound, 1 / sqrt(inputs).
  for (const double end : {-made["a_range"][0].get<double>(), made["a_range"][1].get<double>()}) {
    CHECK(end > 0.9);
    CHECK(end < 1 + 1e-6);
  }
}

void check_curve(const nlohmann::json& found, const nlohmann::json& expected) {
  REQUIRE(found.size() == 20);
  CHECK(found.back()["loss"] < found[1]["loss"]);
  for (size_t step = 0; step < found.size(); ++step) {
    for (const char* key : {"loss", "grad_norm"}) {
      INFO(key << " of step " << step + 1);
      CHECK(found[step][key].get<double>() == Approx(expected[step][key].get<double>()).epsilon(kFp32Bound));
    }
  }
}

}  // namespace

TEST_CASE(
    "LoRA follows PEFT for 20 steps, each reads the other's adapters, and merging gives the same model") {
  const TinyModel files("t5");
  run_ok(Command{python(), source_dir() / "tests/adapters/with_peft.py", files.path(),
                 build_dir() / "bin/strain"} +
         mpirun(3));
  const auto reports = nlohmann::json::parse(contents(files / "report.json"));
  REQUIRE(reports.size() == 10);
  for (const auto& family : reports.items()) {
    INFO(family.key());
    const nlohmann::json& report = family.value();
    check_new_adapter(report["new"]);
    for (const auto& curve : report["curves"].items()) {
      INFO(curve.key());
      check_curve(curve.value(), report["peft"]);
    }
    CHECK(report["base_apart"] > 0.1);
    for (const auto& logits : report["logits"].items()) {
      INFO(logits.key());
      CHECK(logits.value() < kFp32Bound);
    }
  }
  // In bf16 a gradient is as close to fp32's as PEFT's is, and the master weights are never rounded.
  const nlohmann::json& bf16 = reports["llama"]["bf16"];
  CHECK(bf16["strain"].get<double>() < 1.1 * bf16["peft"].get<double>());
  CHECK(bf16["keeps_weights"] == true);
  // Without --use_peft, training starts from the merged model.
  for (const char* family : {"llama", "gpt2", "gpt_oss"}) {
    CHECK(reports[family]["merged_loss"].get<double>() ==
          Approx(reports[family]["peft"][0]["loss"].get<double>()).epsilon(1e-6));
  }
}

}  // namespace strain::test
