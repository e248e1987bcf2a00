#include "trainer/pretrained/locate.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/formats/peft.h"
#include "trainer/io/links.h"
#include "trainer/pretrained/adapter_config.h"
#include "trainer/pretrained/wrapper.h"
#include "trainer/remote/fetch.h"
#include "trainer/report/console.h"
#include "trainer/tokenizer/tokenizer.h"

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

// Only a wrapper has a processor, so no other model is asked for those files.
ModelFolder fetch_with_processor(const std::string& name, ModelParts parts, const std::string& revision,
                                 const Notify& notify, Lookup lookup) {
  ModelFolder folder = fetch_model(name, parts, revision, notify, lookup);
  if (folder.commit.empty() || !(parts.weights || parts.tokenizer) ||
      !is_wrapper_config(folder.path / "config.json"))
    return folder;
  parts.others.assign(kProcessorFiles.begin(), kProcessorFiles.end());
  parts.others.emplace_back(kProcessorTemplateFile);
  return fetch_model(name, parts, folder.commit, notify, lookup);
}

ModelFolder fetch_model_in_turns(Job& job, const std::string& name, const std::string& revision,
                                 const ModelParts& parts, Commits& commits) {
  return fetch_in_turns(job, {"model", name, revision}, commits,
                        [&](const std::string& wanted, const Notify& notify, Lookup lookup) {
                          return fetch_with_processor(name, parts, wanted, notify, lookup);
                        });
}

// A commit belongs to one repository, so --model_revision does not apply to a tokenizer from another one.
ModelFolder locate_named(Job& job, const ModelFlags& flags, const std::string& name, const ModelParts& parts,
                         Commits& commits) {
  const std::string& revised = !flags.model_name_or_path.empty() ? flags.model_name_or_path
                               : !flags.config_name.empty()      ? flags.config_name
                                                                 : flags.tokenizer_name;
  return fetch_model_in_turns(job, name, name == revised ? flags.model_revision : "", parts, commits);
}

ModelPaths paths_in(const ModelFolder& folder, const std::string& name) {
  const bool is_local = folder.commit.empty();
  return {.config = folder.path / "config.json",
          .tokenizer = folder.path,
          .weights = folder.path,
          .weights_name = is_local ? std::filesystem::absolute(name).string() : name,
          .weights_commit = is_s3_url(name) ? "" : folder.commit};
}

// Only the paths of `parts` are of use. An adapter's own tokenizer and configuration win over its base
// model's.
ModelPaths locate(Job& job, const ModelFlags& flags, const std::string& name, ModelParts parts,
                  Commits& commits) {
  const ModelFolder named = locate_named(job, flags, name, parts, commits);
  ModelPaths files = paths_in(named, name);
  if (!is_adapter_folder(named.path)) return files;
  const bool has_tokenizer =
      std::ranges::any_of(kVocabularyFiles, [&](const char* file) { return is_present(named.path / file); });
  const bool wants_only_tokenizer = parts.tokenizer && !parts.weights;
  // As in transformers, a folder that also holds a whole model is its own base.
  if (!has_weights(named.path) && !(wants_only_tokenizer && has_tokenizer)) {
    const auto [base, revision] = job.make_together([&] {
      require_inside(named.path, kTrainedConfigFile);
      return base_model_of(named.path);
    });
    parts.tokenizer = parts.tokenizer && !has_tokenizer;
    files = paths_in(fetch_model_in_turns(job, base, revision, parts, commits), base);
  }
  files.adapter = named.path;
  if (has_tokenizer) files.tokenizer = named.path;
  if (is_present(named.path / kTrainedConfigFile)) files.config = named.path / kTrainedConfigFile;
  return files;
}

}  // namespace

std::pair<std::string, std::string> base_model_of(const std::filesystem::path& adapter) {
  require_inside(adapter, kAdapterConfigFile);
  const AdapterConfig config = read_adapter_config(adapter / kAdapterConfigFile);
  const std::string& name = config.base_model;
  std::error_code absent;
  const bool is_local = std::filesystem::is_directory(name, absent);
  const char* fault = name.empty()                                                    ? "is missing"
                      : !is_local && (name.starts_with('/') || name.starts_with('.')) ? "is not a folder here"
                      : is_local && is_adapter_folder(name) && !has_weights(name)     ? "is an adapter itself"
                                                                                      : nullptr;
  if (fault != nullptr) {
    throw Error(
        "{}: its base model{} {}. Set \"base_model_name_or_path\" to the folder or hub name of the model "
        "that "
        "the adapter was trained on.",
        config.stored.origin(), name.empty() ? "" : fmt::format(" {:.500}", name), fault);
  }
  return {name, is_local || is_s3_url(name) || config.revision == "main" ? "" : config.revision};
}

std::optional<std::filesystem::path> locate_adapter(Job& job, const ModelFlags& flags, Commits& commits) {
  const std::string& name = flags.model_name_or_path;
  if (name.empty()) return std::nullopt;
  const std::filesystem::path folder = locate_named(job, flags, name, {}, commits).path;
  return is_adapter_folder(folder) ? std::optional(folder) : std::nullopt;
}

std::filesystem::path locate_config(Job& job, const ModelFlags& flags, Commits& commits) {
  if (flags.config_name.ends_with(".json"))
    return locate_data_files(job, {flags.config_name}, commits).front();
  const std::string& name = flags.config_name.empty() ? flags.model_name_or_path : flags.config_name;
  return name.empty() ? "" : locate(job, flags, name, {}, commits).config;
}

std::filesystem::path locate_tokenizer(Job& job, const ModelFlags& flags, Commits& commits) {
  return locate(job, flags, flags.tokenizer_name.empty() ? flags.model_name_or_path : flags.tokenizer_name,
                {.tokenizer = true}, commits)
      .tokenizer;
}

ModelPaths locate_model(Job& job, const ModelFlags& flags, Commits& commits) {
  ModelPaths files;
  if (!flags.model_name_or_path.empty()) {
    files = locate(job, flags, flags.model_name_or_path,
                   {.weights = true, .tokenizer = flags.tokenizer_name.empty()}, commits);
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
