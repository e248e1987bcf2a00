// Tests --deepspeed-report where cgroups hide the other tasks' GPUs and account for the step's memory.
#include <regex>

#include "tests/machine/guest.h"
#include "tests/support/catch.h"
#include "tests/usage/stand_in_nvml.h"

namespace strain::test {

TEST_CASE("the report has every GPU under --gpus-per-task, and the memory of the step's cgroup", "[full]") {
  const StandInNvml nvml;
  for (const auto& gpu : std::filesystem::directory_iterator("/proc/driver/nvidia/gpus")) {
    const std::string address = gpu.path().filename(), information = contents(gpu.path() / "information");
    nvml.set(address, 50, 1, 0);
    std::smatch minor;
    REQUIRE(std::regex_search(information, minor, std::regex(R"(Minor:\s*(\d+))")));
    std::filesystem::create_symlink("/dev/nvidia" + minor.str(1), nvml.path() / address / "device");
  }
  std::string variables;
  for (const auto& [name, value] : nvml.environment())
    variables.append(name).append("=").append(value).append(" ");
  const OtherSite site(variables);

  // Each rank holds 32 MiB until every GPU has been sampled twice more.
  const std::string task = nvml.write("task", R"sh(
      dd if=/dev/zero bs=32M count=1 iflag=fullblock 2>/dev/null | {
        head -c1 >/dev/null; touch $0.$SLURM_STEP_ID.$SLURM_JOB_ID.$RANK
        until [ -e $0.$SLURM_STEP_ID.$SLURM_JOB_ID.$((1 - RANK)) ]; do sleep 0.5; done
        for file in $STAND_IN_NVML/*/samples; do
          wanted=$(($(wc -l <$file) + 2))
          until [ $(wc -l <$file) -ge $wanted ]; do sleep 0.5; done
        done
      })sh");
  const auto report_under = [&](const char* launcher) {
    return shell(variables + "srun -n2 -c4 --gpus-per-task=2 --mem=400 " + launcher + " bash " + task).err;
  };
  for (const char* launcher : {"--deepspeed-report", "strainctl exec --deepspeed-report --"}) {
    const std::string report = report_under(launcher);
    CAPTURE(launcher, report);
    CHECK_THAT(report, has("4 GPUs: 50% busy") && !has("cannot measure") && !has("summed over processes"));
    std::smatch peak;
    REQUIRE(
        std::regex_search(report, peak, std::regex(R"(peak ([\d.]+) MiB on gpunode, \d+% of the 400 MiB)")));
    CHECK(std::stod(peak.str(1)) == Approx(76).margin(12));
  }
}

}  // namespace strain::test
