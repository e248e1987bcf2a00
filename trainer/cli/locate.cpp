#include "trainer/cli/locate.h"

#include "trainer/hub/hub.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

// The first rank chooses the commit, and each node's first fills what that node's cache lacks.
template <class Fetch>
auto fetch_in_turns(Job& job, const Fetch& fetch) {
  const Console console(job);
  const Say say = [&](std::string_view line) { console.note(line); };
  std::string commit;
  std::optional<decltype(fetch(commit, say))> found;
  const auto fetch_where = [&](bool turn) {
    job.together([&] {
      if (turn && !found) found = fetch(commit, say);
    });
  };
  fetch_where(job.self().rank == 0);
  commit = job.exchange(found ? found->commit : "").front();
  fetch_where(job.self().local_rank == 0);
  fetch_where(true);
  return std::move(found.value());
}

std::filesystem::path locate(Job& job, const std::string& name, const ModelParts& parts) {
  const auto fetch = [&](const std::string& commit, const Say& say) {
    return fetch_model(name, parts, commit, say);
  };
  return fetch_in_turns(job, fetch).path;
}

}  // namespace

std::filesystem::path locate_config(Job& job, const ModelFlags& flags) {
  if (flags.config_name.ends_with(".json")) return locate_data_files(job, {flags.config_name}).front();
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

DatasetFiles locate_dataset(Job& job, const std::string& name, const std::string& config,
                            DatasetSplits wanted) {
  return fetch_in_turns(job, [&](const std::string& commit, const Say& say) {
    return fetch_dataset(name, config, wanted, commit, say);
  });
}

std::vector<std::string> locate_data_files(Job& job, const std::vector<std::string>& names) {
  std::vector<std::string> local;
  for (const std::string& name : names) {
    if (!is_s3_url(name)) {
      local.push_back(name);
      continue;
    }
    const DataFiles fetched = fetch_in_turns(
        job, [&](const std::string& commit, const Say& say) { return fetch_data_files(name, commit, say); });
    local.insert(local.end(), fetched.files.begin(), fetched.files.end());
  }
  return local;
}

}  // namespace strain
