// Tests how labels are read, and when a model's head stays.
#include "tests/support/catch.h"
#include "tests/tasks/task_folder.h"
#include "trainer/pretrained/head_choice.h"

namespace strain::test {
namespace {

using Names = std::vector<std::string>;

std::string labelled(const Names& labels) {
  std::string lines;
  for (const std::string& label : labels)
    lines.append(R"({"text": "sun", "label": )").append(label).append("}\n");
  return lines;
}

TEST_CASE("the labels decide the problem, and become what transformers' model takes") {
  const TaskFolder folder;
  struct Case {
    Names labels;
    std::string expected;
    Command flags;
  };
  for (const Case& each :
       std::vector<Case>{{{R"("pos")", R"("neg")", R"(" pos ")"}, "[1, 0, 1]"},
                         {{"10", "9", R"("-1")"}, "[2, 1, 0]"},
                         {{R"("b")", R"("2.5")", R"("a")"}, "[2, 0, 1]"},
                         {{"true", "false"}, "[1, 0]"},
                         {{"0.5", "2", R"("1e1")"}, "[0.5, 2.0, 10.0]"},
                         {{"3", "5"}, "[3.0, 5.0]", {"--do_regression"}},
                         {{"1.0", "0.0"}, "[1, 0]", {"--problem_type=single_label_classification"}},
                         {{R"(["b", "a", "b"])", "[]", R"("[\"c\"]")"},
                          "[[1.0, 1.0, 0.0], [0.0, 0.0, 0.0], [0.0, 0.0, 1.0]]"},
                         {{"[0, 2]", "[1]"}, "[[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]"},
                         {{"[0, 0, 1]", "[1.0, 1.0, 0.0]"}, "[[0.0, 0.0, 1.0], [1.0, 1.0, 0.0]]"},
                         {{"[0.5, 1]", "[2, 0]"}, "[[0.5, 1.0], [2.0, 0.0]]"}}) {
    const Outcome shown = folder.preview("bert", labelled(each.labels),
                                         Command{"--task=classification", "--json"} + each.flags);
    INFO(shown.err);
    nlohmann::json found;
    for (const nlohmann::json& example : parse_json_lines(shown.out)) found.push_back(example["labels"]);
    CHECK(found.dump() == nlohmann::json::parse(each.expected).dump());
  }
}

TEST_CASE("a classifier's preview shows its columns, the token that the head reads, and the label") {
  const Outcome shown = TaskFolder().preview("llama", "id,Left,Right,Verdict\n1,ab,c,yes\n2,d,ef,no\n",
                                             {"--task=classification", "--text_column_names=left,right",
                                              "--text_column_delimiter=|", "--label_column=verdict"},
                                             "records.csv");
  CHECK_THAT(shown.out, has("ab|⟦c⟧\n--- label: \"yes\""));
  CHECK_THAT(shown.err, has(R"(a new head predicts one of 2 labels ("no" and "yes"))"));
}

TEST_CASE("a bad label is refused, with its place and a remedy") {
  const TaskFolder folder;
  const auto refusal = [&](const std::string& records, const Command& flags = {}) {
    const Outcome outcome = folder.preview("bert", records, Command{"--task=classification"} + flags);
    CHECK(outcome.status == 1);
    return outcome.err;
  };
  CHECK_THAT(refusal(labelled({"0", "1"}),
                     {"--validation_file=" + folder.write("held-out.jsonl", labelled({"1", "7"}))}),
             has(R"(held-out.jsonl, line 2: the label "7" is unknown; the labels are "0" and "1".)"));
  CHECK_THAT(refusal(labelled({"0", "null"})), has(R"(line 2: column "label" has no label)"));
  CHECK_THAT(refusal(labelled({"0", R"("N/A")", "1"})),
             has(R"(line 2: the label "N/A" is not a number, but most)"));
  CHECK_THAT(refusal(labelled({"0.5", R"("N/A")"}), {"--do_regression"}),
             has(R"(line 2: the label "N/A" is not a number, which)"));
  CHECK_THAT(refusal(labelled({"1", "1"})), has("nothing to tell apart"));
  CHECK_THAT(refusal(labelled({"1", "[0, 1]"}), {"--problem_type=single_label_classification"}),
             has("line 2: the record has 2 labels"));
  CHECK_THAT(refusal(R"({"text": "sun", "class": 1})"), has("Set --label_column"));
  CHECK_THAT(
      refusal("{\"id\": 1, \"body\": \"sun\", \"label\": 1}\n{\"id\": 2, \"body\": \"up\", \"label\": 0}"),
      has("Set --text_column"));
}

TEST_CASE("a head stays only if the records' labels fit it") {
  const auto choose = [](const Names& stored, const Names& found, std::optional<ProblemType> problem = {}) {
    const HeadChoice choice = choose_head(StoredHead{stored, problem}, {{.names = found}});
    return std::pair(choice.keeps_weights, choice.labels.names);
  };
  const Names moods{"pos", "neg", "mixed"}, stars{"1", "2", "3"};
  CHECK(choose(moods, {"neg", "pos"}) == std::pair(true, moods));
  CHECK(choose(moods, {"0", "1", "2"}) == std::pair(true, moods));
  CHECK(choose({"LABEL_0", "LABEL_1", "LABEL_2"}, moods) == std::pair(true, moods));
  CHECK(choose({"LABEL_0"}, stars, ProblemType::kRegression) == std::pair(true, Names{"LABEL_0"}));
  CHECK(!choose(moods, {"0", "1"}).first);
  CHECK(!choose(moods, {"a", "b", "c"}).first);
  CHECK(!choose(stars, {"0", "1", "2"}).first);
  CHECK(!choose({"LABEL_0"}, {"0", "1"}).first);
}

TEST_CASE("a classifier resumes exactly, is evaluated and tuned on with its head, and does not generate") {
  const TaskFolder folder;
  const Command adapter = GENERATE(Command{}, Command{"--use_peft"});
  const std::string held_out =
      "--validation_file=" + folder.write("held-out.jsonl", made_up_records("one", 20, 2));
  const auto train = [&](const std::string& output, const Command& flags) {
    return run_ok(folder.command(folder.training(made_up_records("one", 32), output) + adapter +
                                 Command{"--use_cpu", "--task=classification", "--lr_scheduler_type=constant",
                                         "--save_strategy=steps"} +
                                 flags));
  };
  const Command from_base{"--model_name_or_path=" + folder.language_model("bert"), held_out,
                          "--config_overrides=classifier_dropout=0.3"};
  train("whole", from_base + Command{"--max_steps=4"});
  train("parts", from_base + Command{"--max_steps=2"});
  train("parts", from_base + Command{"--max_steps=4", "--per_device_train_batch_size=6"});
  CHECK(largest_error(folder.log("parts/metrics.jsonl"), folder.log("whole/metrics.jsonl"), "loss") == 0);
  // The pooler's dropout does not depend on how a step is divided.
  train("divided", from_base + Command{"--max_steps=1", "--per_device_train_batch_size=2",
                                       "--gradient_accumulation_steps=3"});
  CHECK(largest_error(folder.log("divided/metrics.jsonl"), {folder.log("whole/metrics.jsonl")[0]}, "loss") <
        1e-5);

  const std::string trained = "--model_name_or_path=" + folder / "whole";
  const JsonLines logged = folder.log("whole/eval.jsonl");
  const Command evaluate{"evaluate", "--use_cpu", "--task=classification", "--json", trained};
  CHECK(largest_error(parse_json_lines(run_ok(folder.command(evaluate + Command{held_out})).out), logged,
                      "loss") < 1e-6);
  CHECK_THAT(run(folder.command(evaluate + Command{"--validation_file=" +
                                                   folder.write("new.jsonl", labelled({R"("icy")"}))}))
                 .err,
             has(R"(line 1: the label "icy" is unknown)"));
  CHECK_THAT(train("again", {trained, held_out, "--max_steps=1", "--eval_on_start"}).err,
             has("the model's head is kept"));
  CHECK(largest_error({folder.log("again/eval.jsonl")[0]}, logged, "loss") < 1e-6);
  const Outcome other = run(folder.command(folder.training(made_up_records("score", 6), "other") + adapter +
                                           Command{"--use_cpu", "--task=classification", trained}));
  CHECK(other.status == (adapter.empty() ? 0 : 1));
  CHECK_THAT(other.err, has(adapter.empty() ? "a new one predicts a number" : "first merge the adapter"));
  CHECK_THAT(run(folder.command({"generate", "--use_cpu", trained, "--prompt=sun"})).err,
             has("the model is a classifier"));
}

}  // namespace
}  // namespace strain::test
