#include "trainer/remote/dataset.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "trainer/io/unicode.h"
#include "trainer/remote/dataset_layout.h"
#include "trainer/remote/origin.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using remote::Snapshot;
using remote::SplitPatterns;
using Paths = std::vector<std::string>;

constexpr const char* kNoListing = "list of files";

// Lists a local folder's files. It does not follow links to folders, since they may lead anywhere or form a
// loop.
Paths files_below(const fs::path& folder, const Notify& notify) try {
  Paths files;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (is_hidden) entry.disable_recursion_pending();
    if (!entry->is_directory()) {
      files.push_back(entry->path().lexically_relative(folder));
    } else if (entry->is_symlink() && !is_hidden) {
      notify(fmt::format("{}: leaving out this link to a folder; to include its files, link to each of them",
                         entry->path().string()));
    }
    if (files.size() > remote::kMaxListedFiles) {
      throw Error("{}: the folder holds more than {} files. Name the data set's own folder.", folder.string(),
                  remote::kMaxListedFiles);
    }
  }
  std::ranges::sort(files);
  return files;
} catch (const fs::filesystem_error& error) {
  throw Error("{}: cannot list the data set's files: {}. Check the permissions of all that it holds.",
              folder.string(), error.code().message());
}

// Returns the first file that is missing, or "" if it obtained them all.
std::string obtain_all(const Snapshot& snapshot, const Paths& files, std::vector<fs::path>& obtained) {
  for (const std::string& file : files) {
    if (!snapshot.obtain(file)) return file;
    obtained.push_back(snapshot.folder / file);
  }
  return "";
}

void refuse_script(const std::string& name, const Paths& files) {
  const fs::path path = fs::path(name + '/').parent_path();
  const std::string script = path.filename().string() + ".py";
  if (!std::ranges::binary_search(files, script)) return;
  throw Error(
      "{}: its records come from the script {}, and strain runs no code. Use a copy of the data set that is "
      "kept as Parquet or JSON Lines, or save its records and give them as --train_file.",
      name, script);
}

const SplitPatterns* find_split(const std::vector<SplitPatterns>& splits, const Paths& names) {
  for (const std::string& name : names) {
    const auto found = std::ranges::find(splits, name, &SplitPatterns::name);
    if (found != splits.end()) return &*found;
  }
  return nullptr;
}

[[noreturn]] void refuse_splits(const std::string& name, const std::vector<SplitPatterns>& splits,
                                const std::string& wanted, const char* setting) {
  Paths names;
  for (const SplitPatterns& split : splits) names.push_back(in_quotes(split.name));
  throw Error("{}: it has no split {}, only {}. Set {} to one of those.", name, in_quotes(wanted),
              fmt::join(names, ", "), setting);
}

Paths validation_names(const DatasetSplits& wanted) {
  if (!wanted.validation_name.empty()) return {wanted.validation_name};
  Paths names{"validation", "valid", "dev", "val"};
  if (wanted.accepts_test) names.emplace_back("test");
  return names;
}

// The Gather function for a data set. It reads the card, chooses the splits' files and obtains them.
struct DatasetGatherer {
  const std::string& name;
  const std::string& config_name;
  DatasetSplits wanted;
  DatasetFiles result;
  Paths left_out;

  std::string operator()(const Snapshot& snapshot) {
    result = {};
    left_out.clear();
    const Paths files = snapshot.files();
    if (files.empty()) return kNoListing;
    std::vector<remote::DatasetConfig> configs;
    if (!wanted.data_dir.empty() || !wanted.data_files.empty()) {
      configs.push_back({.name = config_name, .data_dir = wanted.data_dir});
      if (!wanted.data_files.empty()) configs.front().splits = {{wanted.train_name, wanted.data_files}};
    }
    for (const char* card : {".huggingface.yaml", "README.md"}) {
      if (!configs.empty() || !std::ranges::binary_search(files, std::string(card))) continue;
      if (!snapshot.obtain(card)) return card;
      configs = remote::read_dataset_card(snapshot.folder / card, fmt::format("{}: {}", name, card));
    }
    if (configs.empty()) refuse_script(name, files);
    remote::DatasetConfig config = choose_config(name, configs, config_name);
    if (configs.empty()) {
      const Paths descriptions = remote::saved_descriptions(files);
      std::vector<fs::path> obtained;
      if (std::string absent = obtain_all(snapshot, descriptions, obtained); !absent.empty()) return absent;
      config.splits = remote::saved_splits(snapshot.folder, descriptions);
    }
    const std::vector<SplitPatterns> splits = splits_of(config, files);
    const SplitPatterns* train = wanted.train ? find_split(splits, {wanted.train_name}) : nullptr;
    const SplitPatterns* validation =
        wanted.validation ? find_split(splits, validation_names(wanted)) : nullptr;
    if (wanted.train && train == nullptr)
      refuse_splits(name, splits, wanted.train_name,
                    wanted.place.empty() ? "--dataset_train_split" : "its split");
    if (wanted.validation && validation == nullptr && (!wanted.train || !wanted.validation_name.empty()))
      refuse_splits(name, splits, validation_names(wanted).front(), "--dataset_test_split");
    if (validation != nullptr) result.validation_name = validation->name;
    const auto choose = [&](const SplitPatterns* split) {
      if (split == nullptr) return Paths();
      remote::SplitFiles chosen = files_of(name, config, *split, files);
      left_out.insert(left_out.end(), chosen.left_out.begin(), chosen.left_out.end());
      return std::move(chosen.files);
    };
    // Both splits are checked before either is downloaded.
    const Paths train_files = choose(train);
    const Paths validation_files = choose(validation);
    const std::string missing = obtain_all(snapshot, train_files, result.train);
    return missing.empty() ? obtain_all(snapshot, validation_files, result.validation) : missing;
  }
};

}  // namespace

DatasetFiles fetch_dataset(const std::string& name_or_path, const std::string& config,
                           const DatasetSplits& wanted, const std::string& revision,
                           const Notify& notify) try {
  DatasetGatherer gatherer{name_or_path, config, wanted};
  if (const std::optional<remote::Origin> origin =
          remote::origin_named(name_or_path, remote::ContentKind::kDataset, revision)) {
    std::string fetched = fetch_snapshot(*origin, revision, std::ref(gatherer), notify);
    gatherer.result.commit = std::move(fetched);
  } else {
    const Snapshot folder{name_or_path, [](const std::string&) { return true; },
                          [&] { return files_below(name_or_path, notify); }};
    if (!gatherer(folder).empty())
      throw Error("{}: the data set's folder is empty. Check the path.", name_or_path);
  }
  if (const Paths& left_out = gatherer.left_out; !left_out.empty()) {
    notify(fmt::format("{}: leaving out {}{}: a split is read in the format that most of its files have",
                       name_or_path, in_quotes(left_out.front()),
                       left_out.size() > 1 ? fmt::format(" and {} more", left_out.size() - 1) : ""));
  }
  return std::move(gatherer.result);
} catch (const Error& error) {
  if (wanted.place.empty()) throw;
  throw Error("{}: {}", wanted.place, error.what());
}

DataFiles fetch_data_files(const std::string& url, const std::string& revision, const Notify& notify) {
  std::vector<fs::path> obtained;
  const auto gather = [&](const Snapshot& snapshot) {
    obtained.clear();
    const Paths files = snapshot.files();
    return files.empty() ? kNoListing : obtain_all(snapshot, files, obtained);
  };
  std::string fetched = fetch_snapshot(
      remote::origin_named(url, remote::ContentKind::kFiles, revision).value(), revision, gather, notify);
  return {std::move(obtained), std::move(fetched)};
}

}  // namespace strain
