#include <fmt/ranges.h>

#include <random>

#include "tests/support/catch.h"
#include "tests/unit/remote/fixtures.h"
#include "trainer/remote/dataset.h"
#include "trainer/remote/dataset_layout.h"
#include "trainer/remote/glob.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

class Folders : public PrivateCache {
 public:
  std::string make(const Names& files, const std::string& yaml = "") {
    const std::string name = fmt::format("set{}/", ++count_);
    for (const std::string& file : files) home.write(name + file, "{}");
    if (!yaml.empty()) home.write(name + "README.md", "---\n" + yaml + "\n---\n# A data set\n---\n");
    return (home.path() / name).parent_path();
  }

  // Returns the splits' files in the format that oracle.py prints.
  std::string splits(const std::string& folder, const std::string& config = "") {
    const DatasetFiles found = fetch_dataset(folder, config, {}, "", notify);
    std::string text;
    for (const std::vector<fs::path>& files : {found.train, found.validation}) {
      Names names;
      for (const fs::path& file : files) names.push_back(file.lexically_relative(folder));
      text += fmt::format("{}|", fmt::join(names, " "));
    }
    return text + '\n';
  }

 private:
  int count_ = 0;
};

Names random_files(std::mt19937& random) {
  const auto any = [&](const Names& words) { return words[random() % words.size()]; };
  const bool by_folder = random() % 2 == 0;
  Names files{by_folder ? "train/first.json" : "train.json"};
  for (int count = 0; count < 8; ++count) {
    const std::string word =
        any({"", "my_", "a", "2", "x-"}) +
        any({"train", "training", "dev", "val", "valid", "validation", "test", "eval", "data"}) +
        any({"", "", "_1", "s", "-b", "7", " c"});
    const std::string parent = any({"", "", "en/", ".hidden/", "__cache/", "a/b/"});
    files.push_back(parent + word + (by_folder ? "/part" : "") + any({".json", ".jsonl", ".json.gz"}));
  }
  return files;
}

TEST_CASE_METHOD(Folders, "splits hold the files that datasets puts in them, in its order") {
  const Names files{"a/train-0.csv", "a/train-1.csv", "a/dev.csv", "b/x.csv", "b/deep/y.csv", "z.csv"};
  const std::string two = R"(configs:
- config_name: 1.0.0
  data_dir: a
- config_name: "b"
  default: true
  data_files:
  - split: train
    path: [z.csv, "b/**", "none/*"]
  - split: validation
    path: ./a/d[a-e]?.csv)";
  std::vector<std::pair<std::string, std::string>> sets{
      {make({"only.jsonl", "more/rest.jsonl", "dataset_infos.json", ".gitattributes", "LICENSE"}), ""},
      {make({"data/train-00001-of-00002-ab.json", "data/train-00000-of-00002-cd.json", "train.json",
             "data/validation-00000-of-00001.json", "data/extra_1-00000-of-00001.json"}),
       "default"},
      {make({"train.csv", "valid.csv", "test.csv", "trainer.csv"}), ""},
      {make({"train/a.txt", "train/dev.txt", "dev/train.txt"}), ""},
      {make({"a.csv", "b.csv", "c.json"}), ""},
      {make({"train/1.jsonl.zst", "train/0.jsonl.zstd", "dev/0.jsonl.zst", "train/x.zst"}), ""},
      {make({"data/train-00000-of-00001.arrow", "data/validation-00000-of-00001.arrow"}), ""},
      {make(files, two), ""},
      {make(files, "configs:\n- config_name: a\n  data_dir: a\n- config_name: b\n  data_dir: b"), "a"},
      {make(files, "configs:\n- config_name: one\n  data_files: a/train-*"), ""},
      {make(files, "configs:\n- config_name: default\n  data_dir: b\n  data_files: ['**/y.csv', '**/x.csv']"),
       ""},
      {make(files, "license: mit"), ""}};
  std::mt19937 random(1);
  for (int count = 0; count < 30; ++count) sets.emplace_back(make(random_files(random)), "");
  Command command{"split_files"};
  std::string ours;
  for (const auto& [folder, config] : sets) {
    command.push_back(fmt::format("{}:{}", folder, config));
    ours += splits(folder, config);
  }
  set("HF_HUB_OFFLINE", "1");
  CHECK(ours == oracle(command));
  CHECK(splits(make(files, two), "1.0.0") == "a/train-0.csv a/train-1.csv|a/dev.csv|\n");
  CHECK_THAT(said, has("leaving out \"c.json\""));
}

TEST_CASE_METHOD(Folders, "a saved data set's files are those of its state.json, in that order") {
  const Names files{"dataset_dict.json", "dataset_info.json", "state.json", "train/state.json"};
  const fs::path folder = make(files);
  const std::string state = R"({"_data_files": [{"filename": "b.arrow"}, {"filename": "a.arrow"}]})";
  home.write("set1/state.json", state);
  home.write("set1/train/state.json", state);
  home.write("set1/dataset_dict.json", R"({"splits": ["train"]})");
  const auto saved = [&](const Names& present) {
    return remote::saved_splits(folder, remote::saved_descriptions(present));
  };
  CHECK(saved(files).at(0).patterns == Names{"train/b.arrow", "train/a.arrow"});
  CHECK(saved({"state.json"}).empty());
  const remote::SplitPatterns lone = saved({"dataset_info.json", "state.json"}).at(0);
  CHECK(lone.name == "train");
  CHECK(remote::files_of("set", {}, lone, {"a.arrow", "b.arrow", "cache-1.arrow"}).files ==
        Names{"b.arrow", "a.arrow"});
  CHECK_THROWS_WITH(remote::files_of("set", {}, lone, {"a.arrow"}), has("it lists \"b.arrow\""));

  for (const char* name : {"a", "b", "cache-1"}) home.write(fmt::format("set1/train/{}.arrow", name), "");
  CHECK(splits(folder) == "train/b.arrow train/a.arrow||\n");
}

TEST_CASE_METHOD(Folders, "a link to a file is read, and one to a folder is left out with a note") {
  const fs::path folder = make({"train/a.json"});
  const fs::path other = make({"b.json"});
  fs::create_symlink(other / "b.json", folder / "train/b.json");
  fs::create_directory_symlink(other, folder / "train/more");
  CHECK(splits(folder) == "train/a.json train/b.json||\n");
  CHECK_THAT(said, has("train/more: leaving out this link to a folder"));
}

TEST_CASE_METHOD(Folders, "a card is read however it was saved") {
  const std::string folder = make({"a.json", "b.json"});
  for (const char* card :
       {"\xEF\xBB\xBF---\r\nconfigs:\r\n- config_name: x\r\n  data_files: b.json\r\n---\r\n",
        "---\rconfigs:\r- config_name: x\r  data_files: b.json\r---\r",
        "\n--- \nconfigs: [{config_name: x, data_files: {train: b.json}}]\n---"}) {
    home.write("set1/README.md", card);
    CHECK(splits(folder) == "b.json||\n");
  }
}

TEST_CASE_METHOD(Folders,
                 "a data set that strain cannot read as its card describes is refused with the reason") {
  const auto refusal = [&](const Names& files, const std::string& yaml = "", const std::string& config = "") {
    try {
      return splits(make(files, yaml), config);
    } catch (const std::exception& error) {
      return std::string(error.what());
    }
  };
  CHECK_THAT(refusal({"set1.py", "urls.txt"}), has("the script set1.py, and strain runs no code"));
  const std::string two = "configs:\n- config_name: a\n- config_name: b";
  CHECK_THAT(refusal({"x.json"}, two),
             has(R"(no default configuration. Set --dataset_config_name to one of: "a", "b")"));
  CHECK_THAT(refusal({"x.json"}, two, "c"), has(R"(no configuration "c")"));
  CHECK_THAT(refusal({"x.json"}, "", "c"), has(R"(one of: "default")"));
  CHECK_THAT(refusal({"test.json", "dev.json"}), has(R"(no split "train", only "validation", "test")"));
  CHECK_THAT(refusal({"train.tar"}), has("in .tar files"));
  CHECK_THAT(refusal({"train.jsonl.xz"}), has("in .xz files"));
  CHECK_THAT(refusal({"cat.png"}), has("no JSON Lines, JSON, CSV, TSV, text, Parquet or Arrow file"));
  CHECK_THAT(refusal({"x.csv"}, "configs:\n- config_name: a\n  header: null"), has(R"(the option "header")"));
  CHECK_THAT(refusal({"x.csv"}, "configs:\n- config_name: a\n  sep: '|'"), has(R"(the option "sep")"));
  CHECK(refusal({"x.tsv"}, "configs:\n- config_name: a\n  sep: \"\\t\"") == "x.tsv||\n");
  CHECK_THAT(refusal({"x.json"}, "license: mit\nconfigs:\n- data_dir: a"),
             has("README.md, line 4: an entry of configs has no config_name"));
  CHECK_THAT(refusal({"x.json"}, "configs: [a"), has("README.md, line") && has("Correct its YAML"));
  CHECK_THAT(refusal({"x.json"}, "configs: " + std::string(100'000, '[')), has("Correct its YAML"));
  const std::string aliases = fmt::format("configs:\n- config_name: &a {}\n  data_files: [{}]",
                                          std::string(100'000, 'a'), fmt::join(Names(1000, "*a"), ", "));
  CHECK_THAT(refusal({"x.json"}, aliases), has("too long once its aliases are written out"));
  for (const std::string path : {"../set2/x.json", "/etc/x.json", "https://example.org/x.json", "y.json"}) {
    CHECK_THAT(refusal({"x.json"}, "configs:\n- config_name: a\n  data_files: " + path),
               has("no such data file"));
  }
  CHECK_THROWS_WITH(splits(home.write("one.json", "")), has("Give a file as --train_file"));
  CHECK_THROWS_WITH(fetch_dataset(make({"train.json"}), "", {.train = false}, "", notify),
                    has(R"(no split "validation")"));
}

TEST_CASE("in a glob, * stays within one name and ** matches any number of folders") {
  CHECK(remote::matches_glob("a/*.json", "a/b.json"));
  CHECK_FALSE(remote::matches_glob("a/*.json", "a/b/c.json"));
  CHECK(remote::matches_glob("a/**/c.json", "a/c.json"));
  CHECK(remote::matches_glob("a/**/c.json", "a/b/b/c.json"));
  CHECK_FALSE(remote::matches_glob("a/**", "a"));
  CHECK_FALSE(remote::matches_glob("*", ".hidden"));
  CHECK(remote::matches_glob(".h*", ".hidden"));
  std::string stars;
  std::string folders;
  for (int count = 0; count < 200; ++count) {
    stars += "**/";
    folders += "a/";
  }
  CHECK_FALSE(remote::matches_glob(stars + "x", folders + "y"));
}

}  // namespace
}  // namespace strain::test
