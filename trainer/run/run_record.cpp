#include "trainer/run/run_record.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/abilities.h"
#include "runtime/launcher.h"
#include "trainer/checkpoint/checksums.h"
#include "trainer/io/input_file.h"
#include "trainer/run/recorded_settings.h"

namespace strain {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

// Bytes that are not UTF-8, as a path may have, are replaced.
std::string line_of(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json rank_map(Job& job, const Device& device) {
  const Identity& self = job.self();
  const Json mine{{"rank", self.rank},
                  {"host", self.host},
                  {"local_rank", self.local_rank},
                  {"device", device.description()}};
  Json ranks = Json::array();
  for (const std::string& theirs : job.exchange(line_of(mine))) ranks.push_back(Json::parse(theirs));
  return ranks;
}

}  // namespace

std::string describe_build() {
  InputFile program("/proc/self/exe", "this program");
  std::string sums;
  for (std::string piece; !(piece = program.read(1 << 20)).empty();) sums += std::to_string(checksum(piece));
  return fmt::format("{} ({:08x}) with LibTorch {}", STRAIN_VERSION, checksum(sums), STRAIN_LIBTORCH_VERSION);
}

std::string describe_start(Job& job, const Device& device, const Communicator& communicator,
                           const TrainFlags& flags, const Settings& settings, const RunState& run,
                           const StartPoint& start_point) {
  Json versions{{"strain", STRAIN_VERSION}, {"libtorch", STRAIN_LIBTORCH_VERSION}};
  for (const auto& [name, version] : software_versions(device)) versions[name] = version;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return line_of(
      {{"format", kFormat},
       {"time", now.count()},
       {"versions", versions},
       {"job_id", or_null(slurm_job_id())},
       {"step_id", or_null(slurm_step_id())},
       {"restart_id", or_null(strainctl_restart_id())},
       {"resumed_from", start_point.checkpoint ? Json(start_point.checkpoint->folder.string()) : Json()},
       {"first_step", start_point.step() + 1},
       {"collectives", communicator.backend()},
       {"ranks", rank_map(job, device)},
       {"inputs", recorded_inputs(flags)},
       {"commits", run.commits},
       {"settings", recorded_settings(flags, settings, run.total_steps)}});
}

}  // namespace strain
