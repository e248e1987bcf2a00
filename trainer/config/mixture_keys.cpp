#include "trainer/config/mixture_keys.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <set>

#include "runtime/error.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

using Texts = std::vector<std::string>;

// Each part keeps two token files open.
constexpr size_t kMaxMixtureParts = 400;
constexpr Range kTestSize{kPositive.lowest, kLargestCount, false,
                          "a number of records, or a fraction between 0 and 1"};
constexpr Range kMixtureSeed{0, 4294967295, true, "a whole number from 0 to 4294967295"};
constexpr Range kWeight{0, 1, false, "a number from 0 to 1; to repeat a data set, list it twice"};

std::string base_name_of(const MixturePart& part) {
  std::filesystem::path path = part.dataset_name.empty() ? part.files.front() : part.dataset_name;
  if (!path.has_filename()) path = path.parent_path();
  std::string name = path.filename();
  if (!part.dataset_name.empty()) return name;
  const std::string stem = name.substr(0, name.find_first_of(".*?[{"));
  return stem.empty() ? path.parent_path().filename().string() : stem;
}

// A part is named by those of its data set, configuration and split that differ between the parts.
void name_parts(std::vector<MixturePart>& parts) {
  using Aspect = std::string (*)(const MixturePart&);
  for (const Aspect aspect : {Aspect(base_name_of), +[](const MixturePart& part) { return part.config_name; },
                              +[](const MixturePart& part) { return part.split; }}) {
    std::set<std::string> values;
    for (const MixturePart& part : parts) values.insert(aspect(part));
    if (values.size() == 1) continue;
    for (MixturePart& part : parts) {
      if (!part.name.empty() && !aspect(part).empty()) part.name += '_';
      part.name += aspect(part);
    }
  }
  std::set<std::string> taken;
  for (MixturePart& part : parts) {
    std::string name = part.name.empty() ? base_name_of(part) : part.name;
    // The name becomes a metric's, and so a file's in some monitors.
    std::ranges::replace_if(
        name,
        [](unsigned char letter) {
          return letter < 128 && std::isalnum(letter) == 0 && letter != '-' && letter != '.';
        },
        '_');
    part.name = name = name.empty() ? "part" : name;
    for (int number = 2; !taken.insert(part.name).second; ++number)
      part.name = fmt::format("{}_{}", name, number);
  }
}

class MixtureReader {
 public:
  MixtureReader(std::span<const YamlNode* const> entries, const std::string& file)
      : entries_(entries), file_(file) {}

  Mixture read() {
    const YamlNode* list = entry("datasets");
    if (list != nullptr) {
      allow_beside(*list, "test_split_size");
      read_datasets(*list);
    } else if (list = entry("dataset_mixture"); list != nullptr) {
      allow_beside(*list, "");
      read_dataset_mixture(*list);
    } else if (list = entry("dataset_mixer"); list != nullptr) {
      allow_beside(*list, "dataset_splits dataset_configs");
      read_dataset_mixer(*list);
    } else {
      const YamlNode& stray = *entries_.front();
      fail(stray, stray.key == "test_split_size"
                      ? "test_split_size belongs with datasets. Without a mixture, use "
                        "validation_split_percentage: 10 for a tenth"
                      : stray.key + " belongs with dataset_mixer. Add that, or use dataset_name");
    }
    if (std::ranges::all_of(mixture_.parts,
                            [](const MixturePart& part) { return part.is_held_out || part.share == 0; }))
      fail(*list, list->key + " has no data set to train on. Add one, with a share above 0");
    name_parts(mixture_.parts);
    return mixture_;
  }

 private:
  void read_datasets(const YamlNode& list) {
    mixture_.sharing = Mixture::Sharing::kOfMixture;
    read_test_size(entry("test_split_size"));
    for (const YamlNode& item : items_of(list)) {
      require_keys(item, "an entry of datasets", "path name data_dir data_files split columns fraction");
      MixturePart& part = add_part(item, "path", "name");
      if (const YamlNode* fraction = item.find("fraction")) part.share = number_of(*fraction, kNonNegative);
      if (part.share.has_value() != mixture_.parts.front().share.has_value())
        fail(item, "only some of the data sets have a fraction. Give one to all of them, or to none");
      read_files(item, part);
    }
  }

  // For `datasets`, a path such as "json" names no data set, but the format of local files.
  void read_files(const YamlNode& item, MixturePart& part) const {
    if (const YamlNode* folder = item.find("data_dir")) part.data_dir = text_of(*folder);
    if (const YamlNode* files = item.find("data_files")) {
      const YamlNode* chosen = files->is_mapping()     ? files->find(part.split)
                               : part.split == "train" ? files
                                                       : nullptr;
      if (chosen != nullptr) part.files = texts_of(*chosen);
      if (part.files.empty())
        fail(*files, fmt::format("data_files has no files for the split {}. List them under that name",
                                 in_quotes(part.split)));
    }
    if (std::ranges::count(split("json csv text parquet arrow"), part.dataset_name) == 0) return;
    if (part.files.empty() && part.data_dir.empty())
      fail(item, fmt::format("the path {} names a format, but no files. Add data_files", part.dataset_name));
    part.dataset_name = part.files.empty() ? part.data_dir : "";
    for (std::string& name : part.files) name = std::filesystem::path(part.data_dir) / name;
    part.data_dir.clear();
  }

  void read_dataset_mixture(const YamlNode& section) {
    mixture_.sharing = Mixture::Sharing::kRandomRecords;
    require_keys(section, "dataset_mixture", "datasets seed test_split_size");
    read_test_size(section.find("test_split_size"));
    if (const YamlNode* seed = section.find("seed"))
      mixture_.seed = static_cast<uint64_t>(number_of(*seed, kMixtureSeed));
    const YamlNode* list = section.find("datasets");
    if (list == nullptr) return;
    for (const YamlNode& item : items_of(*list)) {
      require_keys(item, "an entry of dataset_mixture", "id config split columns weight");
      MixturePart& part = add_part(item, "id", "config");
      if (const YamlNode* weight = item.find("weight")) part.share = number_of(*weight, kWeight);
    }
  }

  // A split whose name has "train" in it is trained on, and one with "test" is held out whole.
  void read_dataset_mixer(const YamlNode& weights) {
    mixture_.sharing = Mixture::Sharing::kFirstRecords;
    if (!weights.is_mapping())
      fail(weights, "dataset_mixer is not a mapping. Put a line \"NAME: 1.0\" under it for each data set");
    const YamlNode *splits = entry("dataset_splits"), *configs = entry("dataset_configs");
    if (configs != nullptr && items_of(*configs).size() != weights.children.size())
      fail(*configs,
           "dataset_configs and dataset_mixer differ in length. Give each data set one configuration, or "
           "null");
    const Texts names = splits != nullptr ? texts_of(*splits) : Texts{"train", "test"};
    for (size_t index = 0; index < weights.children.size(); ++index) {
      const YamlNode& weight = weights.children[index];
      if (weight.key.empty()) fail(weight, "the data set has no name. Give it one");
      for (const std::string& name : names) {
        MixturePart& part = new_part(weight);
        part.dataset_name = weight.key;
        part.split = name;
        if (configs != nullptr && !configs->children[index].is_null())
          part.config_name = text_of(configs->children[index]);
        part.is_held_out = name.find("train") == std::string::npos;
        if (!part.is_held_out) part.share = number_of(weight, kWeight);
        if (part.is_held_out && name.find("test") == std::string::npos)
          fail(*splits,
               fmt::format("the split {} has neither train nor test in its name. Use dataset_mixture for it",
                           in_quotes(name)));
      }
    }
  }

  void read_test_size(const YamlNode* size) {
    if (size == nullptr) return;
    const double value = number_of(*size, kTestSize);
    if (value > 1 && value != std::floor(value)) reject_value(*size, kTestSize.description);
    mixture_.test_size = value;
  }

  MixturePart& new_part(const YamlNode& item) {
    if (mixture_.parts.size() == kMaxMixtureParts)
      fail(item, fmt::format("the mixture has more than {} parts. Join some of them", kMaxMixtureParts));
    return mixture_.parts.emplace_back(MixturePart{.place = place_of(item)});
  }

  MixturePart& add_part(const YamlNode& item, const char* name_key, const char* config_key) {
    MixturePart& part = new_part(item);
    const YamlNode* name = item.find(name_key);
    if (name == nullptr) fail(item, fmt::format("this data set has no {}. Add it", name_key));
    part.dataset_name = text_of(*name);
    if (const YamlNode* config = item.find(config_key)) part.config_name = text_of(*config);
    if (const YamlNode* columns = item.find("columns")) part.columns = texts_of(*columns);
    if (const YamlNode* chosen = item.find("split")) {
      part.split = text_of(*chosen);
      if (part.split.find_first_of("[+") != std::string::npos)
        reject_value(*chosen, "the name of one whole split. A fraction or a weight takes a share of it");
    }
    return part;
  }

  const YamlNode* entry(std::string_view key) const {
    const auto found = std::ranges::find_if(entries_, [&](const YamlNode* each) { return each->key == key; });
    return found == entries_.end() ? nullptr : *found;
  }

  void allow_beside(const YamlNode& list, std::string_view keys) const {
    for (const YamlNode* other : entries_) {
      if (other != &list && std::ranges::count(split(keys), other->key) == 0)
        fail(*other, fmt::format("{} cannot stand beside {}. Drop one of them, or correct the indentation",
                                 other->key, list.key));
    }
  }

  void require_keys(const YamlNode& node, const char* what, std::string_view keys) const {
    const Texts known = split(keys);
    if (!node.is_mapping())
      fail(node, fmt::format("{} is not a mapping. Give it keys such as {}", what, known.front()));
    for (const YamlNode& value : node.children) {
      if (std::ranges::count(known, value.key) == 0)
        fail(value, fmt::format("{} has no key {}. Its keys are {}", what, in_quotes(value.key),
                                join_as_prose(known, "and")));
    }
  }

  const std::vector<YamlNode>& items_of(const YamlNode& list) const {
    if (!list.is_list()) fail(list, list.key + " is not a list. Start each of its entries with \"- \"");
    return list.children;
  }

  std::string text_of(const YamlNode& node) const {
    if (node.text.empty()) reject_value(node, "a name or a path");
    return node.text;
  }

  Texts texts_of(const YamlNode& node) const {
    if (!node.is_list()) return {text_of(node)};
    Texts texts;
    texts.reserve(node.children.size());
    for (const YamlNode& item : node.children) texts.push_back(text_of(item));
    return texts;
  }

  double number_of(const YamlNode& node, const Range& range) const {
    std::string digits = node.text;
    std::erase(digits, '_');
    if (const auto value = to_number(digits, range)) return *value;
    reject_value(node, range.description);
  }

  [[noreturn]] void reject_value(const YamlNode& node, std::string_view expected) const {
    fail(node, fmt::format("{} is {}. Make it {}", node.key.empty() ? "this entry" : excerpt(node.key),
                           node.is_scalar() ? in_quotes(node.text) : excerpt(node.json()), expected));
  }

  [[noreturn]] void fail(const YamlNode& node, const std::string& sentences) const {
    throw Error("{}: {}.", place_of(node), sentences);
  }

  std::string place_of(const YamlNode& node) const { return fmt::format("{}, line {}", file_, node.line); }

  std::span<const YamlNode* const> entries_;
  const std::string& file_;
  Mixture mixture_;
};

}  // namespace

Mixture read_mixture(std::span<const YamlNode* const> entries, const std::string& file) {
  return MixtureReader(entries, file).read();
}

}  // namespace strain::config
