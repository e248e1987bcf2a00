#include "trainer/remote/dataset_card.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain::remote {
namespace {

// With YAML's aliases, a short file can expand to any number of entries, or repeat a long one any number of
// times.
constexpr size_t kMaxEntries = 1'000'000;

// Returns the YAML between the two "---" lines at the start of the text. It keeps the lines' numbers, for
// errors.
std::string front_matter(std::string text) {
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  std::string yaml;
  bool is_open = false;
  for (std::string line; std::getline(lines, line); yaml += '\n') {
    const std::string_view content = without_trailing_space(line);
    if (content == "---") {
      if (std::exchange(is_open, true)) return yaml;
    } else if (is_open) {
      yaml += content;
    } else if (!content.empty()) {
      break;
    }
  }
  return "";
}

void expect(bool holds, const YAML::Node& node, const char* otherwise) {
  if (!holds) throw YAML::Exception(node.Mark(), otherwise);
}

bool is_given(const YAML::Node& node) { return node.IsDefined() && !node.IsNull(); }

class CardReader {
 public:
  std::vector<DatasetConfig> read(const YAML::Node& card) {
    std::vector<DatasetConfig> configs;
    if (!card.IsMap() || !is_given(card["configs"])) return configs;
    expect(card["configs"].IsSequence(), card["configs"], "configs is not a list");
    for (const YAML::Node& entry : card["configs"]) configs.push_back(config_of(entry));
    return configs;
  }

 private:
  std::string text_of(const YAML::Node& node) {
    expect(node.IsScalar(), node, "a name or path is expected here");
    expect(++entries_ <= kMaxEntries, node, "configs has too many entries");
    text_bytes_ += std::ssize(node.Scalar());
    expect(text_bytes_ <= kMaxTextBytes, node, "configs is too long once its aliases are written out");
    return node.Scalar();
  }

  std::vector<std::string> patterns_of(const YAML::Node& paths) {
    if (!paths.IsSequence()) return {text_of(paths)};
    std::vector<std::string> patterns;
    for (const YAML::Node& path : paths) patterns.push_back(text_of(path));
    return patterns;
  }

  std::vector<SplitPatterns> splits_of(const YAML::Node& files) {
    std::vector<SplitPatterns> splits;
    if (files.IsMap()) {
      for (const auto& split : files) splits.push_back({text_of(split.first), patterns_of(split.second)});
    } else if (files.IsSequence() && files.size() > 0 && files[0].IsMap()) {
      for (const YAML::Node& split : files) {
        expect(split.IsMap() && split["split"] && split["path"], split,
               "an entry of data_files lacks split or path");
        splits.push_back({text_of(split["split"]), patterns_of(split["path"])});
      }
    } else {
      splits.push_back({"train", patterns_of(files)});
    }
    return splits;
  }

  DatasetConfig config_of(const YAML::Node& entry) {
    expect(entry.IsMap() && is_given(entry["config_name"]), entry, "an entry of configs has no config_name");
    DatasetConfig config;
    for (const auto& item : entry) {
      const std::string key = text_of(item.first);
      const YAML::Node& value = item.second;
      if (value.IsNull() && key != "header") continue;
      if (key == "config_name") {
        config.name = text_of(value);
      } else if (key == "default") {
        config.is_default = value.as<bool>(false);
      } else if (key == "data_dir") {
        config.data_dir = text_of(value);
      } else if (key == "data_files") {
        config.splits = splits_of(value);
      } else if (key == "sep" || key == "delimiter") {
        config.separator = text_of(value);
      } else if (key != "description" && key != "version" && key != "features") {
        config.unsupported_option = key;
      }
    }
    return config;
  }

  size_t entries_ = 0;
  int64_t text_bytes_ = 0;
};

}  // namespace

std::vector<DatasetConfig> read_dataset_card(const std::filesystem::path& file,
                                             const std::string& shown_name) {
  const std::string text = read_text(file, "the data set's card");
  try {
    return CardReader().read(YAML::Load(file.extension() == ".md" ? front_matter(text) : text));
  } catch (const YAML::Exception& error) {
    throw Error("{}, line {}: {}. Correct its YAML, or give the data files as --train_file.", shown_name,
                error.mark.line + 1, error.msg);
  }
}

}  // namespace strain::remote
