// Tests the ./dev commands that the README shows. They use the checkout's build/ folder, so the tests are
// skipped in any other build.
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {
namespace {

Outcome dev(const Command& arguments, const Command& wrapper = {}) {
  if (build_dir() != std::filesystem::weakly_canonical(source_dir() / "build"))
    skip("this is not the build of ./dev");
  return run(wrapper + Command{source_dir() / "dev"} + arguments,
             {.environment = {{"CUDA_VISIBLE_DEVICES", ""}}, .deadline = std::chrono::minutes(25)});
}

std::string output_of_dev(const Command& arguments) {
  const Outcome outcome = dev(arguments);
  INFO(outcome.out << outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

TEST_CASE("./dev lists its commands, and its GPU check fails without a GPU") {
  CHECK_THAT(output_of_dev({"help"}), has("  demo ") && has("  test-slurm "));
  const Outcome check = dev({"gpu-check"});
  CHECK(check.status != 0);
  CHECK_THAT(check.err, has("sees no GPU, so nothing was checked"));
}

TEST_CASE("./dev needs Debian's security suite only to lint and fuzz, and then names it") {
  if (!std::filesystem::exists("/usr/bin/dpkg-query")) skip("this is not a Debian system");
  const ScratchDir tools;
  for (const auto& [name, script] : {std::pair{"dpkg-query", R"(/usr/bin/dpkg-query "$@" | grep -v -e -22)"},
                                     {"apt-get", "exit 100"},
                                     {"sudo", R"("$@")"}})
    std::filesystem::permissions(tools.write(name, std::string("#!/bin/sh\n") + script),
                                 std::filesystem::perms::owner_all);
  const Command without_clang{"sh", "-c", R"(PATH=$0:$PATH exec "$@")", tools.path()};

  CHECK(dev({"python", "-c", "print(6 * 7)"}, without_clang).out == "42\n");
  const Outcome refused = dev({GENERATE("lint", "fuzz")}, without_clang);
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, has("Clang 22 could not be installed") && has("bookworm-security"));
}

TEST_CASE("./dev demo lowers the held-out loss, and shows summaries before and after", "[full]") {
  CHECK_THAT(output_of_dev({"demo"}), has("host=host2") && has("\nbefore:   ") && has("\nafter:    "));
  std::istringstream evaluations(contents(build_dir() / "demo/summarizer/eval.jsonl"));
  nlohmann::json before, after;
  evaluations >> before >> after;
  CHECK(after.at("loss") < before.at("loss"));
}

TEST_CASE("./dev package makes both packages in both formats", "[full]") {
  CHECK_THAT(output_of_dev({"package"}),
             has("/strain_0.") && has("/strain-0.") && has("/strain-slurm_0.") && has("/strain-slurm-0."));
}

TEST_CASE("./dev bench compares the two trainers' losses, and then times them", "[full]") {
  CHECK_THAT(output_of_dev({"bench", "train", "--model=t5", "--workload=text", "--peer=zero0-fp32",
                            "--steps=1", "--repeats=1", "--layers=1", "--batches=masked", "--compile=no"}),
             has("loss without dropout") && has("strain zero2-bf16") && has("DeepSpeed zero0-fp32-masked") &&
                 has("of roof"));
}

TEST_CASE("./dev bench compares an adapter's losses with TRL's, and then times them", "[full]") {
  CHECK_THAT(output_of_dev({"bench", "train", "--model=lora", "--peer=zero0-fp32", "--steps=1", "--repeats=1",
                            "--layers=1", "--batches=split", "--compile=no"}),
             has("loss without dropout") && has("strain zero2-bf16") && has("TRL fp32-split"));
}

}  // namespace
}  // namespace strain::test
