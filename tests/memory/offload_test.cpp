// Runs `strain train` with published DeepSpeed configurations, and with NVMe folders that cannot be written.
#include <regex>
#include <set>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

TEST_CASE("every published configuration that is not refused trains", "[full]") {
  const Workspace workspace;
  const std::set<std::string> refused{"dse-lamb-bingbert", "dse-onebitlamb", "internvl-zerooneadam",
                                      "llamafactory-z2-autotp", "neox-z2-comment-keys"};
  int trained = 0;
  for (const auto& file : std::filesystem::directory_iterator(corpus_dir() / "ds_configs")) {
    const std::string name = file.path().stem();
    if (file.path().extension() != ".json" || name.starts_with("reject-") || refused.contains(name)) continue;
    INFO(name);
    const std::string text = std::regex_replace(contents(file.path()), std::regex(R"(("nvme_path": ")[^"]*)"),
                                                "$1" + workspace.path().string());
    // Every step trains on the same record, so the loss must fall. It takes 30 steps because an initial loss
    // scale of 2^32 needs most of them to come down.
    run_ok(workspace.train({"--use_cpu", "--deepspeed", workspace.write("ds.json", text),
                            "--max_train_samples=1", "--max_steps=30"}));
    const std::vector<json> steps = workspace.metrics();
    REQUIRE(steps.size() == 30);
    CHECK(steps.back().at("loss") < steps.front().at("loss"));
    ++trained;
  }
  CHECK(trained == 27);
}

TEST_CASE("an NVMe folder that is unwritable or full gives one error that names it") {
  const Workspace workspace;
  const std::string section = GENERATE("offload_optimizer", "offload_param");
  const auto train = [&](const std::string& folder) {
    const json zero{{"stage", 3}, {section, {{"device", "nvme"}, {"nvme_path", folder}}}};
    return workspace.train(
        {"--use_cpu", "--max_steps=1", workspace.configure({{"zero_optimization", zero}})});
  };
  const std::string below_a_file = workspace / "config.json/nvme";
  CHECK_THAT(refusal(run(train(below_a_file))),
             has(below_a_file) && has("Not a directory") && has("nvme_path"));

  const Command in_mount_namespace{"unshare", "--map-root-user", "--mount"};
  if (run(in_mount_namespace + Command{"true"}).status != 0) skip("mount namespaces are not allowed here");
  const std::string drive = workspace / "drive";
  std::filesystem::create_directory(drive);
  const auto on_drive = [&](const std::string& options) {
    const std::string script = R"(mount -t tmpfs -o "$1" drive "$2" && shift 2 && exec "$@")";
    return refusal(
        run(in_mount_namespace + Command{"sh", "-c", script, "sh", options, drive} + train(drive)));
  };
  CHECK_THAT(on_drive("ro"), has(drive) && has("Read-only file system") && has("nvme_path"));
  CHECK_THAT(on_drive("size=64k"), has(drive) && has("No space left on device") && has("nvme_path"));
}

}  // namespace
}  // namespace strain::test
