// A field that says what to train on, or that belongs to the prompt, must be either obeyed or refused by
// name.
#include "tests/support/catch.h"
#include "tests/unit/chat/fixtures.h"
#include "trainer/data/encoder.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain::test {
namespace {

using Names = std::vector<std::string>;

struct Sft {
  Encoded encode(std::string_view record) const {
    return sft_task().encoder(recipe, tokenizer)->encode(parsed_record(record));
  }

  // Returns the text of each example, with the tokens that are trained on «in these marks».
  std::string learned(std::string_view record) const {
    std::string text;
    for (const Example& example : encode(record).examples) {
      ChatEncoding encoding{example.source, {false}};
      for (const int32_t label : example.labels) encoding.is_answer.push_back(label != kNoLabel);
      text += marked(tokenizer, encoding);
    }
    return text;
  }

  // Returns a record of one question and answer, with extra `columns`, and extra `keys` in the answer.
  static std::string exchange_with(std::string_view columns, std::string_view keys = "") {
    return fmt::format(
        R"({{"messages": [{{"role": "user", "content": "a"}}, {{"role": "assistant", "content": "b"{}{}}}]{}{}}})",
        keys.empty() ? "" : ", ", keys, columns.empty() ? "" : ", ", columns);
  }

  const Tokenizer& tokenizer = smol_lm();
  Recipe recipe{.task = &sft_task(), .max_seq_length = 1024, .chat_template = trl_template("qwen2_5")};
};

TEST_CASE_METHOD(Sft, "tools and arguments keep their key order and their numbers") {
  const std::string lines = chat_case("tool-key-order.jsonl");
  CHECK_THAT(learned(lines.substr(0, lines.find('\n'))),
             has(R"({"type": "function", "function": {"name": "tide", "description": "Looks it up", )") &&
                 has(R"("arguments": {"port": "Brest", "day": 2}})"));
  for (const char* choice : {"qwen2.5", ""}) {
    recipe.chat_template = *choice != '\0' ? choice : trl_template("qwen2_5");
    CHECK_THAT(learned(chat_case("big-integer.jsonl")),
               has(R"("arguments": {"parcel": 12345678901234567890123}})"));
  }
}

TEST_CASE_METHOD(Sft, "OpenAI's older functions column is read as the tools") {
  CHECK_THAT(learned(chat_case("functions-column.jsonl")),
             has("<tools>\n{\"type\": \"function\", \"function\": {\"name\": \"tide\", ") &&
                 has("«<tool_call>\n{\"name\": \"tide\", \"arguments\": {\"port\": "
                     "\"Brest\"}}\n</tool_call><|im_end|>»"));
  CHECK_THROWS_WITH(encode(exchange_with(R"("tools": [{"name": "f"}], "functions": [{"name": "g"}])")),
                    has("\"functions\" stands beside \"tools\""));
}

TEST_CASE_METHOD(
    Sft, "a loss flag on a message or a part is obeyed, whether or not the template marks its answers") {
  recipe.chat_template =
      GENERATE(trl_template("qwen2_5"), trl_template("qwen2_5_training"), std::string("chatml"));
  std::string record = chat_case("loss-weight.jsonl");
  const std::string text = learned(record);
  CHECK_THAT(text, has("assistant\nFive.<|im_end|>\n") && has("assistant\n«Four.<|im_end|>"));
  CHECK(occurrences(text, "«") == 1);
  for (const char* key : {"weight", "loss", "loss_scale", "train", "training"}) {
    CHECK(learned(std::string(record).replace(record.find("loss_weight"), 11, key)) == text);
  }
  CHECK_THAT(learned(chat_case("part-train.jsonl")), has("assistant\nFive. No:« Four.<|im_end|>"));
  CHECK_THAT(
      learned(
          R"({"messages": [{"role": "user", "content": "a", "weight": 0}, {"role": "assistant", "train": false,
                 "content": [{"type": "text", "text": "b", "weight": 1}, {"type": "text", "text": " b\n"}]}]})"),
      has("assistant\n«b» b\n«<|im_end|>"));
}

TEST_CASE_METHOD(Sft, "a loss flag that cannot be obeyed is refused") {
  CHECK_THROWS_WITH(encode(exchange_with("", R"("loss_scale": 2)")),
                    has("\"messages[1].loss_scale\" is neither 0 nor 1"));
  CHECK_THROWS_WITH(encode(exchange_with("", R"("weight": 1, "train": false)")), has("contradicts"));
  const std::string question =
      R"({"messages": [{"role": "user", "content": "a", "train": true}, {"role": "assistant", "content": "b"}]})";
  CHECK_THROWS_WITH(encode(question),
                    has("\"messages[0].train\" asks to learn a message that is not the assistant's"));
  recipe.assistant_only_loss = false;
  CHECK(learned(question).starts_with("<|im_start|>«system"));
  CHECK(learned(question).ends_with("b<|im_end|>\n»"));
  CHECK(occurrences(learned(question), "«") == 1);
  CHECK_THROWS_WITH(encode(chat_case("loss-weight.jsonl")),
                    has("but --assistant_only_loss false learns every token"));
}

TEST_CASE_METHOD(Sft, "an unread field that may say what to learn is refused, unless it is to be ignored") {
  const auto [name, value] = GENERATE(table<std::string, std::string>({{"loss_mask", "[0, 1]"},
                                                                       {"lossMask", "[0, 1]"},
                                                                       {"Sample Weight", "0.5"},
                                                                       {"masked", "true"},
                                                                       {"train_detail", "[{}]"},
                                                                       {"is_trainable", "false"},
                                                                       {"available_tools", "\"f\""},
                                                                       {"function_list", "[1]"},
                                                                       {"label", "false"},
                                                                       {"kto_tag", "\"True\""},
                                                                       {"is_correct", "0"},
                                                                       {"labels", "[5, 6]"},
                                                                       {"images", "[\"a.png\"]"}}));
  const std::string field = fmt::format("\"{}\": {}", name, value);
  const Names records{exchange_with(field), exchange_with("", field),
                      exchange_with("\"chat_template_kwargs\": {" + field + "}"),
                      R"({"instruction": "a", "instances": [{"output": "b", )" + field + "}]}"};
  for (const std::string& record : records) {
    recipe.ignore_columns = {};
    CHECK_THROWS_WITH(encode(record), has(name + "\" looks like") && has("--ignore_columns"));
    recipe.ignore_columns = {name};
    CHECK(learned(record) == learned(exchange_with("")));
    CHECK(encode(record).unread.empty());
  }
}

TEST_CASE_METHOD(Sft, "harmless unread fields are only listed") {
  const Encoded found = encode(exchange_with(
      R"("constraints": 1, "Glossary": "x", "toolbox": 2, "label": "sport", "is_classification": false, "mask": null, "functions": "")",
      R"("name": "Ann", "weight": 1)"));
  CHECK(found.unread ==
        Names{"messages.name", "constraints", "Glossary", "toolbox", "label", "is_classification"});
}

TEST_CASE_METHOD(
    Sft, "the flag --ignore_columns also hides a field that would be read, and changes the cache's key") {
  const std::string before = sft_task().encoder(recipe, tokenizer)->settings();
  recipe.ignore_columns = {"loss_weight", "seq_lengths"};
  CHECK(occurrences(learned(chat_case("loss-weight.jsonl")), "«") == 2);
  CHECK(encode(chat_case("seq-lengths.jsonl")).examples.size() == 1);
  CHECK(sft_task().encoder(recipe, tokenizer)->settings() != before);
}

TEST_CASE_METHOD(Sft, "variables and message keys reach a template that reads them") {
  const std::string column = exchange_with(R"("enable_thinking": false)");
  const std::string key = exchange_with("", R"("function_calls": "f(x=1) ")");
  CHECK(encode(column).unread == Names{"enable_thinking"});
  CHECK_THROWS_WITH(encode(key), has("\"messages[1].function_calls\" looks like tools or functions"));
  recipe.chat_template = trl_template("qwen3");
  CHECK_THAT(learned(column), has("</think>\n\n«b<|im_end|>»"));
  CHECK(learned(exchange_with(R"("chat_template_kwargs": "{\"enable_thinking\": false}")")) ==
        learned(column));
  CHECK(encode(column).unread.empty());
  CHECK_THROWS_WITH(encode(exchange_with(R"("chat_template_kwargs": {"add_generation_prompt": true})")),
                    has("cannot be set here"));
  recipe.chat_template = trl_template("olmo3_instruct");
  CHECK_THAT(learned(key), has("«b<function_calls>f(x=1) </function_calls><|im_end|>»"));
}

TEST_CASE_METHOD(Sft, "a plain text is learned whole, with one EOS token") {
  CHECK(learned(chat_case("text-column.jsonl")) == "The« short queue is fastest.<|im_end|>»");
  CHECK(learned(R"({"text": "The end<|im_end|>"})") == "The« end<|im_end|>»");
  CHECK(encode(R"({"text": "a b", "instruction": "a", "output": "b"})").unread == Names{"text"});
}

TEST_CASE_METHOD(Sft, "a packed pretokenized record is divided into its examples") {
  const std::vector<Example> trl = encode(chat_case("seq-lengths.jsonl")).examples;
  REQUIRE(trl.size() == 2);
  CHECK(trl[0].labels == Ids{59, 79, 284, 76, 281, 86, 92, 89, 21, kNoLabel});
  CHECK(trl[1].source == Ids{0, 54, 85, 76, 264, 94, 86, 21});
  const std::vector<Example> padded =
      encode(R"({"input_ids": [0, 5, 6, 7, 8, 9], "position_ids": [1, 0, 1, 0, 1, 2],
      "attention_mask": [0, 1, 1, 1, 1, 1], "assistant_masks": [0, 0, 1, 0, 0, 1]})")
          .examples;
  REQUIRE(padded.size() == 2);
  CHECK(padded[0].source == Ids{5, 6});
  CHECK(padded[1].labels == Ids{kNoLabel, 9, kNoLabel});
}

TEST_CASE_METHOD(Sft, "a pretokenized record with a field that cannot be obeyed is refused") {
  const auto [field, message] = GENERATE(table<std::string, std::string>({
      {R"("seq_lengths": [2, 2])", "add up to the 3 ids"},
      {R"("seq_lengths": [4, -1])", "lengths above 0"},
      {R"("position_ids": [0, 2, 3])", "\"position_ids\" holds 2"},
      {R"("position_ids": [0, 1, 0], "seq_lengths": [1, 2])", "divide the ids differently"},
      {R"("completion_mask": [0, 2, 1])", "\"completion_mask\" holds 2"},
      {R"("loss_mask": [0, 1, 1])", "\"loss_mask\" looks like a mask"},
      {R"("shift_labels": [6, 7, -100])", "\"shift_labels\" looks like the tokens to learn"},
      {R"("cu_seqlens": [0, 1, 3])", "looks like where packed examples end"},
  }));
  CHECK_THROWS_WITH(encode(R"({"input_ids": [5, 6, 7], )" + field + "}"), has(message));
}

}  // namespace
}  // namespace strain::test
