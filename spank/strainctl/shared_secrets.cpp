#include "spank/strainctl/shared_secrets.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>

#include "spank/base/user_files.h"
#include "spank/step/options.h"
#include "spank/strainctl/slurm_tools.h"

namespace strain::spank {
namespace {

namespace fs = std::filesystem;

// These ports lie between the default range of MASTER_PORT and the kernel's ephemeral ports.
constexpr PortRange kSupervisorPorts{28000, 31999};

// A file is needed only while its step starts.
constexpr std::chrono::hours kSecretsLifetime(1);

std::optional<Secrets> read_private(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return std::nullopt;
  if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) return std::nullopt;
  futimens(file.get(), nullptr);
  return Secrets::decode(file.read_to_end().value_or(""));
}

void remove_old_files(const fs::path& folder) {
  std::error_code failed, ignored;
  for (fs::directory_iterator file(folder, failed), end; file != end; file.increment(failed)) {
    const auto written = file->last_write_time(ignored);
    if (!ignored && written < fs::file_time_type::clock::now() - kSecretsLifetime) fs::remove(*file, ignored);
  }
}

Secrets secrets_of_step(const Environment& slurm) {
  Secrets fresh = Secrets::generate();
  if (slurm.number("SLURM_STEP_NUM_NODES") == 1) return fresh;
  // The number is the version of the files' format.
  const fs::path folder = state_folder(slurm) / "step-secrets-1";
  const fs::path path = folder / (slurm.get("SLURM_CLUSTER_NAME") + "-" + step_name(slurm));
  create_if_absent(path, fresh.encoded());
  const auto agreed = read_private(path);
  if (!agreed && slurm.get("SLURM_NODEID") == "0" && slurm.get("STRAIN_SECRET").empty()) {
    std::fprintf(
        stderr,
        "strainctl: warning: cannot keep a private file in %s, so the nodes share no secret; a failed "
        "rank ends the step only through the controller, and the trainer needs --mpi=pmix or an "
        "exported STRAIN_SECRET\n",
        quote(folder.string()).c_str());
  }
  if (slurm.get("SLURM_NODEID") == "0") remove_old_files(folder);
  return agreed.value_or(fresh);
}

}  // namespace

report::Address agree_on_report_address(QueryCache& queries, const Environment& slurm,
                                        const std::string& host) {
  const std::string& line = queries.share("secrets", [&] { return secrets_of_step(slurm).encoded(); });
  const auto secrets = Secrets::decode(line.substr(0, line.find('\n')));
  if (!secrets)
    throw Refusal("the node's tasks cannot agree on a secret; check that they all run the same strainctl");
  // The port is derived from a secret, so nobody else can predict it and listen there first to collect the
  // tokens.
  const int offset = std::stoi(secrets->task_token.substr(0, 4), nullptr, 16);
  return {host, kSupervisorPorts.first + offset % (kSupervisorPorts.last - kSupervisorPorts.first + 1),
          *secrets};
}

}  // namespace strain::spank
