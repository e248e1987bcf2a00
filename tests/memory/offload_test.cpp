// Published configurations, and NVMe folders that fail, through the program itself.
#include <regex>
#include <set>

#include "tests/memory/site.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

TEST_CASE("every published configuration that is not refused trains", "[full]") {
  const Site site;
  const std::set<std::string> refused{"dse-lamb-bingbert", "dse-onebitlamb", "internvl-zerooneadam",
                                      "llamafactory-z2-autotp", "neox-z2-comment-keys"};
  int trained = 0;
  for (const auto& file : std::filesystem::directory_iterator(corpus_dir() / "ds_configs")) {
    const std::string name = file.path().stem();
    if (file.path().extension() != ".json" || name.starts_with("reject-") || refused.contains(name)) continue;
    INFO(name);
    const std::string text = std::regex_replace(contents(file.path()), std::regex(R"(("nvme_path": ")[^"]*)"),
                                                "$1" + site.path().string());
    // The same records in every step. A loss scale of 2^32 takes most of these steps to come down.
    run_ok(site.train({"--use_cpu", "--deepspeed", site.write("ds.json", text), "--max_train_samples=1",
                       "--max_steps=30"}));
    const std::vector<json> steps = site.metrics();
    REQUIRE(steps.size() == 30);
    CHECK(steps.back().at("loss") < steps.front().at("loss"));
    ++trained;
  }
  CHECK(trained == 27);
}

TEST_CASE("an NVMe folder that is unwritable or full gives one error that names it") {
  const Site site;
  const std::string section = GENERATE("offload_optimizer", "offload_param");
  const auto train = [&](const std::string& folder) {
    const json zero{{"stage", 3}, {section, {{"device", "nvme"}, {"nvme_path", folder}}}};
    return site.train({"--use_cpu", "--max_steps=1", site.configure({{"zero_optimization", zero}})});
  };
  const std::string below_a_file = site / "config.json/nvme";
  CHECK_THAT(refusal(run(train(below_a_file))),
             has(below_a_file) && has("Not a directory") && has("nvme_path"));

  const Command apart{"unshare", "--map-root-user", "--mount"};
  if (run(apart + Command{"true"}).status != 0) skip("mount namespaces are not allowed here");
  const std::string drive = site / "drive";
  std::filesystem::create_directory(drive);
  const auto on_drive = [&](const std::string& options) {
    const std::string script = R"(mount -t tmpfs -o "$1" drive "$2" && shift 2 && exec "$@")";
    return refusal(run(apart + Command{"sh", "-c", script, "sh", options, drive} + train(drive)));
  };
  CHECK_THAT(on_drive("ro"), has(drive) && has("Read-only file system") && has("nvme_path"));
  CHECK_THAT(on_drive("size=64k"), has(drive) && has("No space left on device") && has("nvme_path"));
}

}  // namespace
}  // namespace strain::test
