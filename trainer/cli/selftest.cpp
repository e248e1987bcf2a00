#include <algorithm>

#include "runtime/error.h"
#include "runtime/host_warnings.h"
#include "trainer/cli/commands.h"
#include "trainer/report/console.h"
#include "trainer/run/abort_on_failure.h"
#include "trainer/run/libtorch.h"
#include "trainer/selftest/checks.h"
#include "trainer/selftest/experts.h"
#include "trainer/selftest/timings.h"

namespace strain {
namespace {

// Runs a check, and prints one line for all ranks. The line has the finding of the first rank that failed, or
// else this rank's.
bool holds_everywhere(Job& job, const selftest::Check& check) {
  selftest::Finding finding{};
  try {
    finding = check.run();
  } catch (const std::exception& failure) {
    job.abort(fmt::format("selftest FAILED in \"{}\": {}", check.name, failure.what()));
  }
  const auto faults = job.exchange(
      finding.holds ? ""
                    : fmt::format("rank {} on {}: {}", job.self().rank, job.self().host, finding.detail));
  const auto first = std::ranges::find_if_not(faults, &std::string::empty);
  const auto failed = std::ssize(faults) - std::ranges::count(faults, "");
  if (failed == 0) {
    Console(job).say("ok      {:30}{}", check.name, finding.detail);
  } else {
    Console(job).say("FAILED  {:30}{} ({} of {} ranks fail)", check.name, *first, failed, faults.size());
  }
  return failed == 0;
}

// Returns whether anything is slow. That fails nothing, since another job on a node can cause it too.
bool report_speeds(Job& job, Device& device, Communicator& ranks) {
  bool slow = false;
  abort_on_failure(job, [&] {
    for (const auto& [name, verdict] : selftest::compare_speeds(job, device, ranks)) {
      Console(job).say("{:8}{:30}{}", verdict.slow ? "SLOW" : "speed", name, verdict.detail);
      slow = slow || verdict.slow;
    }
  });
  return slow;
}

}  // namespace

void run_selftest(Job& job, const SelftestFlags& flags) {
  const Console console(job);
  const std::unique_ptr<Device> device = open_unchecked_device(job, flags.use_cpu, DType::kFp32);
  console.notes(host_warnings(job, /*for_any_job=*/true));
  const std::unique_ptr<Communicator> ranks = connect(job, *device);
  console.say("ranks   {}", describe_ranks(*device, *ranks));
  for (const auto& [name, version] : software_versions(*device)) console.say("        {} {}", name, version);
  if (!supports(*device, DType::kBf16)) console.say("        this GPU has no bf16, so that is left out");

  int checked = 0, failed = 0;
  for (const auto& checks :
       {selftest::collective_checks(*device, *ranks), selftest::kernel_checks(*device),
        selftest::four_bit_checks(*device), selftest::op_checks(*device), selftest::expert_checks(*device),
        selftest::long_attention_checks(*device), selftest::training_checks(*device, *ranks)}) {
    for (const selftest::Check& check : checks) {
      ++checked;
      if (!holds_everywhere(job, check)) ++failed;
    }
  }
  const bool slow = report_speeds(job, *device, *ranks);
  job.together([&] {
    if (failed > 0) throw Error("selftest FAILED: {} of {} checks do not hold.", failed, checked);
  });
  console.say("selftest passed: all {} checks hold{}", checked,
              device->is_gpu() ? "" : " on the CPU; no GPU was checked");
  if (slow) console.say("but the SLOW lines above name hardware that would hold a training run back");
}

}  // namespace strain
