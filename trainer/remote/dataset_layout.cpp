#include "trainer/remote/dataset_layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "runtime/error.h"
#include "trainer/io/saved_dataset.h"
#include "trainer/io/unicode.h"
#include "trainer/remote/glob.h"
#include "trainer/remote/url.h"

namespace strain::remote {
namespace {

using Paths = std::vector<std::string>;

constexpr const char* kConvert = "Save its records as JSON Lines or Parquet, and give them as --train_file.";

struct Format {
  const char* extension;
  std::string_view family;  // formats of one family can be mixed; empty if strain cannot read it
};

// If two formats are equally frequent in a split, the one listed earlier wins.
constexpr std::array kFormats = std::to_array<Format>({{"parquet", "parquet"},
                                                       {"arrow", "arrow"},
                                                       {"jsonl", "json"},
                                                       {"json", "json"},
                                                       {"csv", "csv"},
                                                       {"zip", ""},
                                                       {"txt", "text"},
                                                       {"tsv", "csv"},
                                                       {"tar", ""},
                                                       {"ndjson", "json"}});

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

const Format* format_of(const std::string& path) {
  const std::string name = ascii_lower_case(base_name(path)) + '.';
  const auto found = std::ranges::find_if(kFormats, [&](const Format& format) {
    return name.find(fmt::format(".{}.", format.extension)) != std::string::npos;
  });
  return found == kFormats.end() ? nullptr : &*found;
}

// Returns whether the file only describes the data set. Such a file counts as data only if the pattern names
// it exactly.
bool is_metadata_file(const std::string& path, const std::string& pattern) {
  constexpr std::array kDescriptions{"config.json", "dataset_info.json", "dataset_infos.json",
                                     "dataset_dict.json", "dummy_data.zip"};
  const std::string name = base_name(path);
  return std::ranges::count(kDescriptions, name) > 0 && name != base_name(pattern);
}

Paths matching(const std::string& folder, const std::string& pattern, const Paths& files) {
  const std::string whole = folder + '/' + pattern;
  // A saved data set names each of its files and may have thousands, so an exact name takes a binary search.
  if (folder.empty() && pattern.find_first_of(kGlobBytes) == std::string::npos &&
      std::ranges::binary_search(files, pattern) && is_data_file(pattern)) {
    return {pattern};
  }
  Paths found;
  for (const std::string& path : files) {
    if (matches_glob(whole, path) && is_data_file(path) && !is_metadata_file(path, pattern))
      found.push_back(path);
  }
  return found;
}

// Finds splits whose files are named as push_to_hub names them: data/SPLIT-00000-of-00003.parquet.
std::vector<SplitPatterns> sharded_splits(const std::string& folder, const Paths& files) {
  const std::string shard = "-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]*.*";
  std::set<std::string> names;
  for (const std::string& path : matching(folder, "data/*" + shard, files)) {
    const std::string name = base_name(path);
    names.insert(name.substr(0, name.rfind('-', name.find("-of-") - 1)));
  }
  std::vector<SplitPatterns> splits;
  splits.reserve(names.size());
  for (const std::string& name : names) splits.push_back({name, {fmt::format("data/{}{}", name, shard)}});
  return splits;
}

// Finds splits by their usual names. In each of `forms`, {0} stands for such a name and {gap} for a
// separator.
std::vector<SplitPatterns> named_splits(const std::string& folder, const Paths& files, const Paths& forms) {
  std::vector<SplitPatterns> splits;
  for (const Paths& words : {Paths{"train", "training"}, Paths{"validation", "valid", "dev", "val"},
                             Paths{"test", "testing", "eval", "evaluation"}}) {
    SplitPatterns split{words.front()};
    for (const std::string& word : words) {
      for (const std::string& form : forms) {
        std::string pattern = fmt::format(fmt::runtime(form), word, fmt::arg("gap", "[-._ 0-9]"));
        if (!matching(folder, pattern, files).empty()) split.patterns.push_back(std::move(pattern));
      }
    }
    if (!split.patterns.empty()) splits.push_back(std::move(split));
  }
  return splits;
}

void check_readable(const std::string& name, const DatasetConfig& config, const std::string& path) {
  const Format& format = *format_of(path);
  const std::string extension = ascii_lower_case(path.substr(path.rfind('.') + 1));
  if (format.family.empty() || extension == "xz" || extension == "bz2" || extension == "lz4" ||
      extension == "zip") {
    throw Error("{}: its records are in .{} files such as {}, which strain does not read. {}", name,
                format.family.empty() ? format.extension : extension, in_quotes(path), kConvert);
  }
  const char* usual = format.extension == std::string_view("tsv") ? "\t" : ",";
  const bool is_odd = format.family == "csv" && !config.separator.empty() && config.separator != usual;
  if (is_odd || !config.unsupported_option.empty()) {
    throw Error(
        "{}: its configuration {} reads the files with the option {}, which strain does not support. {}",
        name, in_quotes(config.name), in_quotes(is_odd ? "sep" : config.unsupported_option), kConvert);
  }
}

}  // namespace

bool is_data_file(const std::string& path) { return format_of(path) != nullptr; }

DatasetConfig choose_config(const std::string& name, const std::vector<DatasetConfig>& configs,
                            const std::string& wanted) {
  if (configs.empty()) return choose_config(name, {DatasetConfig()}, wanted);
  constexpr size_t kMaxShown = 30;
  Paths names;
  for (const DatasetConfig& config : configs) {
    const bool is_default = configs.size() == 1 || config.is_default || config.name == "default";
    if (wanted.empty() ? is_default : config.name == wanted) return config;
    if (names.size() < kMaxShown) names.push_back(in_quotes(config.name));
  }
  if (configs.size() > kMaxShown) names.push_back(fmt::format("and {} more", configs.size() - kMaxShown));
  throw Error("{}: it has no {}. Set --dataset_config_name to one of: {}.", name,
              wanted.empty() ? "default configuration" : "configuration " + in_quotes(wanted),
              fmt::join(names, ", "));
}

std::vector<SplitPatterns> splits_of(const DatasetConfig& config, const Paths& files) {
  const std::string& folder = config.data_dir;
  std::vector<SplitPatterns> splits = config.splits;
  if (splits.empty()) splits = sharded_splits(folder, files);
  if (splits.empty()) {
    splits = named_splits(folder, files,
                          {"**/{0}/**", "**/{0}{gap}*/**", "**/*{gap}{0}/**", "**/*{gap}{0}{gap}*/**"});
  }
  if (splits.empty()) splits = named_splits(folder, files, {"**/{0}{gap}*", "**/*{gap}{0}{gap}*"});
  if (splits.empty()) splits.push_back({"train", {"**"}});
  return splits;
}

Paths saved_descriptions(const Paths& files) {
  const auto holds = [&](const char* name) { return std::ranges::binary_search(files, std::string(name)); };
  if (!holds(kDatasetDictFile)) {
    return holds(kDatasetStateFile) && holds(kDatasetInfoFile) ? Paths{kDatasetStateFile} : Paths();
  }
  Paths descriptions = matching("", fmt::format("*/{}", kDatasetStateFile), files);
  if (!descriptions.empty()) descriptions.insert(descriptions.begin(), kDatasetDictFile);
  return descriptions;
}

std::vector<SplitPatterns> saved_splits(const std::filesystem::path& folder, const Paths& descriptions) {
  if (descriptions.empty()) return {};
  const bool is_dict = descriptions.front() == kDatasetDictFile;
  std::vector<SplitPatterns> splits;
  for (const std::string& name : is_dict ? read_saved_splits(folder / kDatasetDictFile) : Paths{"train"}) {
    const std::string prefix = is_dict ? name + '/' : "";
    splits.push_back({name, read_saved_shards(folder / prefix / kDatasetStateFile)});
    for (std::string& shard : splits.back().patterns) shard.insert(0, prefix);
  }
  return splits;
}

SplitFiles files_of(const std::string& name, const DatasetConfig& config, const SplitPatterns& split,
                    const Paths& files) {
  Paths found;
  std::set<std::string> seen;
  std::map<const Format*, int> counts;
  for (const std::string& pattern : split.patterns) {
    const Paths matches = matching(config.data_dir, pattern, files);
    if (matches.empty() && pattern.find_first_of(kGlobBytes) == std::string::npos) {
      throw Error(
          "{}: it lists {} for the split {}, and has no such data file. Correct the card, or copy the data "
          "set again.",
          name, in_quotes(pattern), in_quotes(split.name));
    }
    for (const std::string& path : matches) {
      if (!seen.insert(path).second) continue;
      found.push_back(path);
      ++counts[format_of(path)];
    }
  }
  if (found.empty()) {
    throw Error("{}: it has no JSON Lines, JSON, CSV, TSV, text, Parquet or Arrow file for the split {}. {}",
                name, in_quotes(split.name), kConvert);
  }
  const Format& most =
      *std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first;
  SplitFiles result;
  for (std::string& path : found) {
    const bool belongs = format_of(path)->family == most.family;
    if (belongs) check_readable(name, config, path);
    (belongs ? result.files : result.left_out).push_back(std::move(path));
  }
  return result;
}

}  // namespace strain::remote
