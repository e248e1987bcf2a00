#include "trainer/cli/locate.h"

#include "trainer/hub/hub.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

std::filesystem::path locate(Job& job, const std::string& name, ModelParts parts) {
  const Console console(job);
  std::optional<ModelFolder> folder;
  std::string commit;
  const auto fetch_where = [&](bool turn) {
    job.together([&] {
      if (turn && !folder) folder = fetch_model(name, parts, commit, [&](auto line) { console.note(line); });
    });
  };
  fetch_where(job.self().rank == 0);
  commit = job.exchange(folder ? folder->commit : "").front();
  fetch_where(job.self().local_rank == 0);
  fetch_where(true);
  return folder.value().path;
}

}  // namespace

std::filesystem::path locate_config(Job& job, const ModelFlags& flags) {
  if (flags.config_name.ends_with(".json")) return flags.config_name;
  return locate(job, flags.config_name.empty() ? flags.model_name_or_path : flags.config_name, {}) /
         "config.json";
}

ModelPaths locate_model(Job& job, const ModelFlags& flags) {
  ModelPaths files;
  if (!flags.model_name_or_path.empty()) {
    files.weights =
        locate(job, flags.model_name_or_path, {.weights = true, .tokenizer = flags.tokenizer_name.empty()});
    files.tokenizer = *files.weights;
    files.config = *files.weights / "config.json";
  }
  if (!flags.config_name.empty()) files.config = locate_config(job, flags);
  if (!flags.tokenizer_name.empty()) files.tokenizer = locate(job, flags.tokenizer_name, {.tokenizer = true});
  return files;
}

}  // namespace strain
