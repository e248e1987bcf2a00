#include "trainer/report/run_identity.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "posix/environment.h"
#include "runtime/error.h"
#include "runtime/launcher.h"
#include "trainer/io/file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using nlohmann::ordered_json;

constexpr const char* kFile = "report.json";
constexpr int kFormat = 1;

std::string text_at(const ordered_json& saved, const char* key) {
  return saved.contains(key) && saved[key].is_string() ? saved[key].get<std::string>() : "";
}

ordered_json read_identity(const fs::path& output_dir) {
  return ordered_json::parse(std::ifstream(output_dir / kFile), nullptr, /*allow_exceptions=*/false);
}

bool is_requeued(const std::string& saved_job) {
  return saved_job == slurm_job_id() && !environment_variable("SLURM_RESTART_COUNT").empty();
}

}  // namespace

RunIdentity identify_run(const fs::path& output_dir, bool resumes) {
  const ordered_json saved = read_identity(output_dir);
  std::string id = text_at(saved, "id");
  // The id becomes part of file names, so only a hexadecimal one is trusted.
  if (id.find_first_not_of("0123456789abcdef") != std::string::npos) id.clear();
  if (!id.empty() && (resumes || is_requeued(text_at(saved, "job_id")))) return {id};
  std::random_device random;
  return {fmt::format("{:08x}{:04x}", random(), random() & 0xFFFF), id};
}

void save_identity(const fs::path& output_dir, const std::string& id, const std::optional<WandbRun>& wandb) {
  ordered_json saved{{"format", kFormat}, {"id", id}, {"job_id", slurm_job_id().value_or("")}};
  if (wandb) {
    // A path inside the output folder is stored as a relative one, so that the folder can be moved.
    const fs::path inside = fs::relative(wandb->events, output_dir);
    const bool is_inside = !inside.empty() && *inside.begin() != "..";
    saved["wandb"] = {{"project", wandb->project},
                      {"entity", wandb->entity},
                      {"group", wandb->group},
                      {"name", wandb->name},
                      {"events", (is_inside ? inside : fs::absolute(wandb->events)).string()}};
  }
  write_file(output_dir / kFile, saved.dump(2, ' ', false, ordered_json::error_handler_t::replace) + '\n');
}

void forget_identity(const fs::path& output_dir) {
  // The user may have a report.json of their own there, so the file is removed only if it looks like ours.
  const ordered_json saved = read_identity(output_dir);
  if (saved.contains("format") && saved.contains("job_id") && text_at(saved, "id").size() == 12)
    fs::remove(output_dir / kFile);
}

}  // namespace strain
