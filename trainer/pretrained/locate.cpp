#include "trainer/pretrained/locate.h"

#include "runtime/error.h"
#include "trainer/remote/fetch.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

struct RemoteName {
  const char* kind;
  std::string name;
  std::string revision;  // as the user gave it

  std::string key() const {
    return fmt::format("{} {}{}{}", kind, name, revision.empty() ? "" : "@", revision);
  }
};

std::string revision_to_fetch(const RemoteName& remote, const Commits& commits) {
  for (const auto* known : {&commits.used, &commits.earlier}) {
    if (const auto commit = known->find(remote.key()); commit != known->end()) return commit->second;
  }
  return remote.revision;
}

// The first rank chooses the commit. Then the first rank of each node downloads what that node's cache lacks.
template <class Fetch>
auto fetch_in_turns(Job& job, const RemoteName& remote, Commits& commits, const Fetch& fetch) {
  const Console console(job);
  const Notify notify = [&](std::string_view line) { console.note(line); };
  std::string revision = revision_to_fetch(remote, commits);
  std::optional<decltype(fetch(revision, notify, Lookup::kComplete))> found;
  const auto fetch_where = [&](bool turn, Lookup lookup) {
    job.together([&] {
      if (!turn || found) return;
      check_revision(remote.name, remote.revision);
      found = fetch(revision, notify, lookup);
      if (job.self().rank == 0 || found->commit == revision) return;
      throw Error("{}: it changed while the job's nodes were fetching it. Start the job again.", remote.name);
    });
  };
  fetch_where(job.self().rank == 0, Lookup::kComplete);
  revision = job.broadcast<std::string>(found ? found->commit : "");
  fetch_where(job.self().local_rank == 0, Lookup::kComplete);
  fetch_where(true, Lookup::kTrustCache);
  if (!revision.empty()) commits.used[remote.key()] = revision;
  return std::move(found.value());
}

// A commit belongs to one repository, so --model_revision does not apply to a tokenizer from another one.
std::filesystem::path locate(Job& job, const ModelFlags& flags, const std::string& name,
                             const ModelParts& parts, Commits& commits) {
  const std::string& revised = !flags.model_name_or_path.empty() ? flags.model_name_or_path
                               : !flags.config_name.empty()      ? flags.config_name
                                                                 : flags.tokenizer_name;
  const auto fetch = [&](const std::string& revision, const Notify& notify, Lookup lookup) {
    return fetch_model(name, parts, revision, notify, lookup);
  };
  return fetch_in_turns(job, {"model", name, name == revised ? flags.model_revision : ""}, commits, fetch)
      .path;
}

}  // namespace

std::filesystem::path locate_config(Job& job, const ModelFlags& flags, Commits& commits) {
  if (flags.config_name.ends_with(".json"))
    return locate_data_files(job, {flags.config_name}, commits).front();
  const std::string& name = flags.config_name.empty() ? flags.model_name_or_path : flags.config_name;
  return name.empty() ? "" : locate(job, flags, name, {}, commits) / "config.json";
}

std::filesystem::path locate_tokenizer(Job& job, const ModelFlags& flags, Commits& commits) {
  return locate(job, flags, flags.tokenizer_name.empty() ? flags.model_name_or_path : flags.tokenizer_name,
                {.tokenizer = true}, commits);
}

ModelPaths locate_model(Job& job, const ModelFlags& flags, Commits& commits) {
  ModelPaths files;
  if (!flags.model_name_or_path.empty()) {
    files.weights = locate(job, flags, flags.model_name_or_path,
                           {.weights = true, .tokenizer = flags.tokenizer_name.empty()}, commits);
    files.tokenizer = *files.weights;
    files.config = *files.weights / "config.json";
  }
  if (!flags.config_name.empty()) files.config = locate_config(job, flags, commits);
  if (!flags.tokenizer_name.empty()) files.tokenizer = locate_tokenizer(job, flags, commits);
  return files;
}

DatasetFiles locate_dataset(Job& job, const DataFlags& flags, const DatasetSplits& wanted, Commits& commits) {
  return fetch_in_turns(job, {"dataset", flags.dataset_name, flags.dataset_revision}, commits,
                        [&](const std::string& revision, const Notify& notify, Lookup /*lookup*/) {
                          return fetch_dataset(flags.dataset_name, flags.dataset_config_name, wanted,
                                               revision, notify);
                        });
}

std::vector<std::string> locate_data_files(Job& job, const std::vector<std::string>& names,
                                           Commits& commits) {
  std::vector<std::string> local;
  for (const std::string& name : names) {
    if (!is_s3_url(name)) {
      local.push_back(name);
      continue;
    }
    const DataFiles fetched =
        fetch_in_turns(job, {"files", name}, commits,
                       [&](const std::string& revision, const Notify& notify, Lookup /*lookup*/) {
                         return fetch_data_files(name, revision, notify);
                       });
    local.insert(local.end(), fetched.files.begin(), fetched.files.end());
  }
  return local;
}

}  // namespace strain
