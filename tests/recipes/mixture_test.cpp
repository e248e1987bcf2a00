// Tests mixtures of data sets by running strain. The comparison with TRL is in trl_flags_test.cpp.
#include <cmath>
#include <set>

#include "tests/recipes/workspace.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

int64_t starting_with(const std::vector<std::string>& texts, char letter) {
  return std::ranges::count_if(texts, [&](const std::string& text) { return text.front() == letter; });
}

struct TwoSets : RecipeWorkspace {
  TwoSets() {
    write_texts("a/train.jsonl", 'a', 40);
    write_texts("b/train.jsonl", 'b', 20);
    write_texts("b/test.jsonl", 'c', 3);
  }

  static std::string weighted(int seed) {
    return fmt::format("dataset_mixture:\n  datasets: [{{id: a, weight: 0.26}}, {{id: b}}]\n  seed: {}\n",
                       seed);
  }

  // Returns the bytes of the token files. A file that is built again gets another serial number.
  std::set<std::string> cache_files() const {
    std::set<std::string> files;
    for (const auto& file : std::filesystem::directory_iterator(path() / "cache"))
      files.insert(contents(file));
    return files;
  }

  const std::string held_out = "datasets: [{path: a}, {path: b}]\ntest_split_size: 0.2\n";
};

TEST_CASE_METHOD(TwoSets,
                 "a weight takes a random share of its own data set, which the mixture's seed chooses") {
  const std::vector<std::string> texts = training_texts(weighted(0));
  CHECK(starting_with(texts, 'a') == 10);
  CHECK(starting_with(texts, 'b') == 20);
  CHECK(std::set(texts.begin(), texts.end()).size() == 30);
  CHECK(texts[9] != "a9");
  CHECK(training_texts(weighted(0) + "seed: 1\n") == texts);
  CHECK(training_texts(weighted(1)) != texts);

  const std::vector<std::string> few = training_texts(weighted(0) + "max_train_samples: 6\n");
  CHECK((starting_with(few, 'a') == 2 && starting_with(few, 'b') == 4));
}

TEST_CASE_METHOD(TwoSets,
                 "dataset_mixer trains on the first records of one split, and holds out another whole") {
  const std::string keys = "dataset_mixer: {b: 0.1}\n";
  CHECK(training_texts(keys) == std::vector<std::string>{"b0", "b1"});
  CHECK_THAT(succeed("preview", keys).out, has("held out  3 examples"));
}

TEST_CASE_METHOD(TwoSets,
                 "each part's held-out loss is that of exactly its records that were not trained on") {
  const std::vector<std::string> trained = training_texts(held_out);
  succeed("train --max_steps 1", held_out);
  const nlohmann::json scores = log("out/eval.jsonl").back();
  for (const auto& [letter, count] : {std::pair{'a', 40}, {'b', 20}}) {
    std::string rest;
    for (int i = 0; i < count; ++i) {
      const std::string text = fmt::format("{}{}", letter, i);
      if (std::ranges::count(trained, text) == 0) rest += nlohmann::json{{"text", text}}.dump() + '\n';
    }
    write("rest.jsonl", rest);
    const nlohmann::json alone = nlohmann::json::parse(
        succeed("evaluate --model_name_or_path out --validation_file rest.jsonl --json", held_out).out);
    CHECK(alone["samples"] == count / 5);
    CHECK(scores.at(fmt::format("{}_loss", letter)).get<double>() ==
          Approx(alone["loss"].get<double>()).epsilon(1e-6));
  }
  const nlohmann::json again =
      nlohmann::json::parse(succeed("evaluate --model_name_or_path out --json", held_out).out);
  CHECK(again.at("b_loss").get<double>() == Approx(scores["b_loss"].get<double>()).epsilon(1e-6));
}

TEST_CASE_METHOD(TwoSets,
                 "a mixture resumes bit for bit from the token cache, and a change of it is noticed") {
  const std::string keys = held_out + "lr_scheduler_type: constant\nneftune_noise_alpha: 5\n";
  succeed("train --max_steps 8 --output_dir whole", keys);
  const std::set<std::string> cached = cache_files();
  succeed("train --max_steps 3", keys);
  CHECK_THAT(succeed("train --max_steps 8", keys).out, has("after step 3"));
  CHECK(losses("out") == losses("whole"));
  CHECK((contents(*this / "out/model.safetensors") == contents(*this / "whole/model.safetensors")));
  CHECK((cache_files() == cached));
  CHECK(log("out/runs.jsonl").back()["inputs"]["mixture"]["test_split_size"] == 0.2);

  CHECK_THAT(attempt("train --max_steps 9 --neftune_noise_alpha 1", keys).err,
             has("neftune_noise_alpha was 5"));
  write_texts("b/train.jsonl", 'd', 20);
  CHECK_THAT(attempt("train --max_steps 9", keys).err, has("the training data was") && has("a + b"));
}

TEST_CASE_METHOD(TwoSets, "a mixture and NEFTune give the same losses on three ranks as on one") {
  if (run({"sh", "-c", "command -v mpirun"}).status != 0) skip("there is no mpirun");
  const std::string keys = held_out + "max_steps: 2\nneftune_noise_alpha: 5\n";
  succeed("train --per_device_train_batch_size 2 --recompute_layers=99 --output_dir three", keys, mpirun(3));
  succeed("train --per_device_train_batch_size 6", keys);
  for (const size_t step : {0, 1})
    CHECK(losses("three").at(step) == Approx(losses("out").at(step)).epsilon(1e-5));
  for (const char* name : {"loss", "a_loss", "b_loss"}) {
    CHECK(log("three/eval.jsonl").back().at(name).get<double>() ==
          Approx(log("out/eval.jsonl").back().at(name).get<double>()).epsilon(1e-5));
  }
}

TEST_CASE_METHOD(TwoSets, "preference pairs and labelled texts can be mixed too") {
  for (const auto& [name, count] : {std::pair{"x", 8}, {"y", 4}}) {
    std::string pairs, labelled;
    for (int i = 0; i < count; ++i) {
      pairs += fmt::format(R"({{"prompt": "{}{}", "chosen": "yes", "rejected": "no"}})", name, i) + '\n';
      labelled += fmt::format(R"({{"text": "t{}", "label": "{}"}})", i, name) + '\n';
    }
    write(fmt::format("pairs/{}.jsonl", name), pairs);
    write(fmt::format("labelled/{}.jsonl", name), labelled);
  }
  const auto keys_for = [](const char* folder) {
    return fmt::format(
        "datasets: [{{path: json, data_files: {0}/x.jsonl}}, {{path: json, data_files: {0}/y.jsonl}}]\n"
        "test_split_size: 6\nmax_steps: 2\nlearning_rate: 0.01\n",
        folder);
  };
  const auto check_parts = [](const nlohmann::json& scores) {
    const double x = scores.at("x_loss"), y = scores.at("y_loss");
    CHECK(x != y);
    CHECK(scores.at("loss").get<double>() == Approx((4 * x + 2 * y) / 6).epsilon(1e-5));
  };
  succeed("train --task dpo --output_dir dpo --neftune_noise_alpha 5", keys_for("pairs"));
  check_parts(log("dpo/eval.jsonl").back());
  // Without noise, the model starts out equal to its reference, and the loss is log 2.
  CHECK(losses("dpo").front() != Approx(std::log(2)).epsilon(1e-4));
  succeed("train --task classification", keys_for("labelled"));
  check_parts(nlohmann::json::parse(
      succeed("evaluate --task classification --model_name_or_path out --json", keys_for("labelled")).out));
}

TEST_CASE_METHOD(TwoSets, "a part reads only its columns and its files") {
  write_texts("c/more/one.jsonl", 'c', 2, R"(, "loss_weights": [1])");
  write_texts("c/two.jsonl", 'd', 1);
  CHECK(attempt("preview", "datasets: [{path: c, data_dir: more}]").status != 0);
  CHECK(training_texts("datasets: [{path: c, data_dir: more, columns: [text]}]") ==
        std::vector<std::string>{"c0", "c1"});
  CHECK(training_texts("datasets: [{path: c, split: x, data_files: {x: 't*.jsonl'}}]") ==
        std::vector<std::string>{"d0"});
  CHECK_THAT(attempt("preview", "datasets: [{path: a, columns: [text, tools]}]").err,
             has("no record has the column \"tools\""));
}

TEST_CASE_METHOD(TwoSets, "a mixture that cannot be made is refused before training") {
  CHECK_THAT(attempt("train", "datasets:\n- path: a\n- {path: b, split: dev}\n").err,
             has("recipe.yaml, line 9: b: it has no split \"dev\", only \"train\", \"test\""));
  CHECK_THAT(attempt("train", "datasets: [{path: b}]\ntest_split_size: 20\n").err,
             has("leaves none to train on"));
  CHECK_FALSE(std::filesystem::exists(path() / "out/runs.jsonl"));
}

TEST_CASE_METHOD(TwoSets, "a data set's splits can be named, and its test split is the last resort") {
  CHECK(training_texts("dataset_name: b\ndataset_train_split: test\n").size() == 3);
  const Outcome fallback = succeed("preview", "dataset_name: b\neval_strategy: epoch\n");
  CHECK_THAT(fallback.out + fallback.err, has("held out  3 examples") && has("its test split is evaluated"));
  CHECK_THAT(succeed("preview --do_eval", "dataset_name: b\ndataset_test_split: train\n").out,
             has("held out  20 examples"));
  CHECK_THAT(attempt("preview --do_eval", "dataset_name: b\ndataset_test_split: x\n").err,
             has("Set --dataset_test_split"));
}

}  // namespace
}  // namespace strain::test
