// Compares the multimodal wrappers with transformers' and PEFT's. with_transformers.py runs both sides, and
// this file judges its report.
#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/launch.h"
#include "tests/wrappers/tiny_wrapper.h"

namespace strain::test {
namespace {

void check_folder(const std::string& name, const nlohmann::json& folder) {
  CHECK(folder["faults"] == nlohmann::json::array());
  CHECK(folder["keeps others"] == true);
  CHECK(folder["keeps processor"] == true);
  // PEFT unties the head of an embedding that trains.
  const std::vector<std::string> new_names =
      name.starts_with("classes") ? std::vector<std::string>{"score.weight"}
      : name == "grown-merged"    ? std::vector<std::string>{"lm_head.weight"}
                                  : std::vector<std::string>();
  CHECK(folder["other names"] == new_names);
}

}  // namespace

TEST_CASE("a wrapper's text model trains as in transformers, and every result keeps the other weights") {
  const ScratchDir dir;
  write_byte_tokenizer(dir, "tokenizer");
  run_ok(Command{python(), source_dir() / "tests/wrappers/with_transformers.py", dir.path(),
                 build_dir() / "bin/strain"} +
             mpirun(2),
         {.deadline = std::chrono::seconds(590)});
  const auto reports = nlohmann::json::parse(contents(dir / "report.json"));
  REQUIRE(!reports.empty());
  for (const auto& kind : reports.items()) {
    INFO(kind.key());
    const nlohmann::json& report = kind.value();
    CHECK(report["folders"].size() >= 2);
    for (const auto& folder : report["folders"].items()) {
      INFO(folder.key());
      check_folder(folder.key(), folder.value());
    }
    // Both sides compute in fp32, and differ only in the order of their sums.
    for (const auto& losses : report["losses"].items()) {
      INFO(losses.key());
      CHECK(losses.value()[0].get<double>() == Approx(losses.value()[1].get<double>()).epsilon(1e-5));
    }
    for (const auto& pair : report["same"].items()) {
      INFO(pair.key());
      CHECK(pair.value()[0] == pair.value()[1]);
    }
    for (const std::string error : report["errors"]) CHECK_THAT(error, has("outside the text model"));
  }
}

}  // namespace strain::test
