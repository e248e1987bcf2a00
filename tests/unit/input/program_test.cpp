// Tests the data flags by running strain as a user does.
#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/launch.h"
#include "tests/unit/input/sample.h"
#include "trainer/config/flags.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

std::string table(int first, int count) {
  std::string rows = "text,gist\n";
  for (int i = first; i < first + count; ++i) rows += "record " + std::to_string(i) + " is long,short\n";
  return rows;
}

struct Program {
  Program() {
    dir.write("config.json", R"({"model_type": "t5", "d_model": 8, "d_kv": 8, "d_ff": 8, "num_heads": 1,
                                 "num_layers": 1, "decoder_start_token_id": 0})");
  }

  // The command runs in a shell under `launcher`, so the flags can use $PMIX_RANK.
  Outcome train(const std::string& flags, const Command& launcher = {}) const {
    const std::string line =
        "cd \"$0\" && exec \"$1\" train --logging_steps 1 --task summarization --config_name config.json "
        "--tokenizer_name \"$2\" --use_cpu --max_steps 1 --save_strategy no --output_dir out "
        "--overwrite_output_dir " +
        flags;
    return run(
        launcher + Command{"sh", "-c", line, dir.path(), build_dir() / "bin/strain", tokenizer_of(tokenizer)},
        {.environment = {{"STRAIN_DATA_CACHE", dir / "cache"}, {"OMP_NUM_THREADS", "1"}}});
  }

  // Runs training, which must succeed, and returns its number of training examples.
  int64_t train_samples(const std::string& flags, const Command& launcher = {}) {
    last = train(flags, launcher);
    CAPTURE(last.err);
    REQUIRE(last.status == 0);
    return json::parse(contents(dir / "out/train_results.json")).at("train_samples");
  }

  bool evaluated() const { return fs::exists(dir / "out/eval_results.json"); }
  int64_t files_in(const char* folder) const {
    return std::distance(fs::directory_iterator(dir / folder), {});
  }

  json first_step() const {
    const std::string lines = contents(dir / "out/metrics.jsonl");
    return json::parse(lines.substr(0, lines.find('\n')));
  }

  ScratchDir dir;
  std::string tokenizer = kT5;
  Outcome last;
};

TrainFlags parsed(Strings words) {
  words.insert(words.begin(), {"strain", "train", "--model_name_or_path=m", "--output_dir=o"});
  std::vector<const char*> argv;
  for (const std::string& word : words) argv.push_back(word.c_str());
  return std::get<TrainFlags>(parse_flags(static_cast<int>(argv.size()), argv.data(), rules_of_all_tasks()));
}

TEST_CASE_METHOD(Program, "a job tokenizes once, and again only for a rank that cannot see the result") {
  dir.write("0.csv", table(0, 20));
  dir.write("1.csv", table(1, 20));
  dir.write("copy0.csv", table(0, 20));
  dir.write("copy1.csv", table(0, 20));
  CHECK(train_samples("--train_file copy$PMIX_RANK.csv", mpirun(2)) == 20);
  CHECK(files_in("cache") == 1);
  CHECK(last.err.find("texts are from") != std::string::npos);
  CHECK(last.err.find("texts are from") == last.err.rfind("texts are from"));

  CHECK(train_samples("--train_file 0.csv --data_cache_dir cache$PMIX_RANK", mpirun(2)) == 20);
  CHECK(files_in("cache0") == 1);
  CHECK(files_in("cache1") == 1);

  const Outcome differing = train("--train_file $PMIX_RANK.csv", mpirun(2));
  CHECK(differing.status == 1);
  CHECK_THAT(differing.err, has("rank 1") && has("1.csv: the examples differ from those of rank 0"));
}

TEST_CASE_METHOD(Program, "records come from several files and patterns, and some can be held out") {
  dir.write("a1.csv", table(0, 10));
  dir.write("a2.csv.gz", gzipped(table(10, 10)));
  dir.write("b.csv", table(20, 20));
  CHECK(train_samples("--train_file 'a*' --train_file b.csv --validation_split_percentage 10") == 36);
  CHECK_THAT(last.err,
             has("a1.csv and 2 more files: 4 of 40 records are held out, from the start of each file"));
  CHECK(evaluated());

  CHECK(train_samples("--train_file a* --validation_split_percentage 1") == 20);
  CHECK_THAT(last.err, has("too small for an example, so nothing is evaluated"));
  CHECK_THAT(train("--train_file a* --validation_split_percentage 1 --do_eval").err,
             has("nothing to evaluate on") && has("Raise --validation_split_percentage"));
}

TEST_CASE_METHOD(Program, "a data set's validation split is used where evaluation is asked for") {
  dir.write("set/train.csv", table(0, 10));
  CHECK_THAT(train("--dataset_name set --do_eval").err, has("set: the data set has no validation split"));
  dir.write("set/validation.csv", table(10, 3));
  CHECK(train_samples("--dataset_name set") == 10);
  CHECK(!evaluated());
  CHECK(train_samples("--dataset_name set --do_eval --validation_split_percentage 50") == 10);
  CHECK(evaluated());
  CHECK_THAT(last.err, has("--validation_split_percentage has no effect"));
}

TEST_CASE_METHOD(Program, "masks do not depend on the number of ranks") {
  dir.write("config.json",
            R"({"model_type": "bert", "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1,
      "num_hidden_layers": 1, "initializer_range": 0.5, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0})");
  dir.write("a.txt", prose(100));
  tokenizer = kBert;
  const std::string flags =
      "--task mlm --train_file a.txt --max_seq_length 20 --per_device_train_batch_size ";
  train_samples(flags + "4");
  const double alone = first_step()["loss"];
  CHECK(evaluated());
  train_samples(flags + "2", mpirun(2));
  CHECK(first_step()["loss"].get<double>() == Approx(alone).epsilon(1e-5));
}

TEST_CASE_METHOD(Program, "packing changes neither the loss nor the gradient") {
  dir.write("config.json",
            R"({"model_type": "gpt2", "n_embd": 8, "n_head": 1, "n_layer": 1, "n_positions": 32,
      "initializer_range": 0.5, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0})");
  dir.write("a.csv",
            "prompt,completion\nWho met?, The council.\nWhen?, On Tuesday at noon.\nWhy?, To vote.\n");
  tokenizer = kGpt2;
  CHECK(train_samples("--task sft --train_file a.csv --max_seq_length 64") == 3);
  CHECK_THAT(last.err, has("--max_seq_length 64 is lowered to 32, the model's positions"));
  const json apart = first_step();
  CHECK(train_samples("--task sft --train_file a.csv --packing") == 1);
  for (const char* field : {"loss", "grad_norm", "tokens"}) {
    CHECK(first_step()[field].get<double>() == Approx(apart[field].get<double>()).epsilon(1e-5));
  }
}

TEST_CASE("the data flags have transformers' defaults, and those that cannot apply are named") {
  const DataFlags clm =
      parsed({"--task=clm", "--train_file", "a", "b", "--train-file=c", "--block_size=9"}).data;
  CHECK(clm.train_files == Strings{"a", "b", "c"});
  CHECK(clm.recipe.max_seq_length == 9);
  CHECK(clm.held_out_percent() == 5);
  CHECK(clm.recipe.keeps_line_breaks());
  CHECK(!parsed({"--task=clm", "--train_file=a", "--no_keep_linebreaks"}).data.recipe.keeps_line_breaks());
  CHECK(!parsed({"--task=mlm", "--train_file=a"}).data.recipe.keeps_line_breaks());
  CHECK(!parsed({"--task=sft", "--train_file=a"}).data.holds_out());
  CHECK(parsed({"--task=mlm", "--train_file=a", "--packing", "--source_prefix=p", "--line_by_line"}).notes ==
        Strings{"--source_prefix, --packing: no effect on this --task"});

  for (const auto& [flag, message] : std::map<std::string, std::string>{
           {"--dataset_name=d", "--dataset_name and --train_file both give the records"},
           {"--max_seq_length=9", "Give --max_source_length and --max_target_length"},
           {"--validation_split_percentage=100", "from 0 to below 100"},
           {"--mlm_probability=0", "above 0, up to 1"},
       }) {
    CHECK_THROWS_WITH(parsed({"--task=summarization", "--train_file=a", flag}), has(message));
  }
}

}  // namespace
}  // namespace strain::test
