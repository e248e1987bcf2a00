// Tests the built-in chat formats.
#include <zlib.h>

#include "runtime/error.h"
#include "tests/support/catch.h"
#include "tests/unit/chat/fixtures.h"
#include "trainer/chat/builtin_formats.h"

namespace strain::test {
namespace {

const ExactJson& samples() {
  static const ExactJson all = ExactJson::parse(chat_case("conversations.json"));
  return all;
}

// Returns the CRC-32 of a text that lists each id in decimal, followed by "*," if it is learned and by "," if
// not. Returns null if the record is refused.
ExactJson checksum_of(const ChatFormat& chat, const ExactJson& record) {
  try {
    const ChatEncoding found = encode_record(chat, record_of(record));
    std::string text;
    for (size_t i = 0; i < found.ids.size(); ++i)
      text += fmt::format("{}{},", found.ids[i], found.is_answer[i] ? "*" : "");
    return fmt::format("{:08x}", crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
  } catch (const Error&) {
    return nullptr;
  }
}

// The checksums were taken from release 0.1.0. With SmolLM2, chatml keeps that model's default system
// message.
TEST_CASE("each built-in format gives the ids and labels that it gave in the first release") {
  const ExactJson released = ExactJson::parse(chat_case("released-formats.json"));
  for (const auto& [model, formats] : released["checksums"].items()) {
    for (const auto& [name, expected] : formats.items()) {
      const Tokenizer tokenizer(hub_folder(model), with_tokens_of_format({}, name));
      const ChatFormat chat(tokenizer, name);
      ExactJson found;
      for (const ExactJson& record : released["records"]) found.push_back(checksum_of(chat, record));
      INFO(model << ' ' << name);
      CHECK(found.dump() == expected.dump());
    }
  }
}

TEST_CASE("a built-in format's export has a template that gives the same ids and answers in transformers") {
  const ScratchDir dir;
  std::vector<std::string_view> names;
  for (const chat::BuiltinFormat& format : chat::builtin_formats()) names.push_back(format.name);
  // This makes a small tokenizer that starts each text with its BOS token.
  ask_oracle("save_shapes", {{"kind", "families"}, {"into", dir.path()}});
  dir.write("llama3/tokenizer_config.json",
            R"({"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"})");
  const std::string small = dir / "llama3";
  ExactJson question;
  for (const std::string_view name : names) {
    const Tokenizer tokenizer(small, with_tokens_of_format({}, name));
    const auto files = tokenizer.exported_files(ChatFormat(tokenizer, name).exported_template());
    question["folders"].push_back(write_files(dir, fmt::format("export-{}", name), files));
  }
  for (const char* name : {"plain", "turns", "inline reasoning", "awkward", "prompt", "reasoning", "tool"})
    question["records"].push_back(samples()[name]);
  const ExactJson expected = ask_transformers("with_folders", question.dump());
  const Record instruction = parsed_record(R"({"instruction": "Add", "input": "1, 2", "output": "(3"})");
  for (size_t i = 0; i < names.size(); ++i) {
    const Tokenizer before(small, with_tokens_of_format({}, names[i]));
    const Tokenizer after(question["folders"][i].get<std::string>());
    const ChatFormat named(before, names[i]), exported(after, "");
    const size_t held = names[i] == "safe-rlhf" ? 3 : names[i] == "qwen3" ? 7 : 5;
    for (size_t j = 0; j < held; ++j) {
      CAPTURE(names[i], j);
      const Record record = record_of(question["records"][j]);
      const ChatEncoding found = encode_record(named, record);
      CHECK(found.ids == expected[i][j]["ids"].get<Ids>());
      CHECK(marked(after, encode_record(exported, record)) == marked(before, found));
      // safe-rlhf masks the prompt by a rule of its own, which a separate test covers.
      if (names[i] == "safe-rlhf" || expected[i][j]["mask"].is_null()) continue;
      CHECK(Ids(found.is_answer.begin(), found.is_answer.end()) == expected[i][j]["mask"].get<Ids>());
    }
    CHECK(marked(after, encode_record(exported, instruction)) ==
          marked(before, encode_record(named, instruction)));
    CHECK(exported.end_of_turn_ids() == named.end_of_turn_ids());
  }
}

TEST_CASE("a built-in format follows the spacing of a model whose template is a variant of it") {
  const ScratchDir dir;
  const Tokenizer gpt2(hub_folder(kGpt2));
  const Tokenizer mistral(write_files(dir, "model", gpt2.exported_files(contents(trl_template("mistral")))));
  const std::string record = R"({"dialogue": ["a", "b"]})";
  CHECK(marked(gpt2, "mistral", record) == "<|endoftext|>[INST] a[/INST]« b<|endoftext|>»");
  CHECK(marked(mistral, "mistral", record) == marked(mistral, "", record));
  CHECK_THAT(marked(mistral, "mistral", record), has("a [/INST]"));
  const Tokenizer smol(hub_folder(kSmolLm));
  CHECK(ChatFormat(smol, "chatml").exported_template().empty());
  CHECK_FALSE(ChatFormat(smol, "qwen3").exported_template().empty());
}

TEST_CASE("the safe-rlhf format gives the text and the loss mask of safe-rlhf") {
  const Tokenizer gpt2(hub_folder(kGpt2), with_tokens_of_format({}, "safe-rlhf"));
  CHECK(gpt2.vocabulary_size() == 50258);
  const std::string start = "BEGINNING OF CONVERSATION: USER: ";
  CHECK(marked(gpt2, "", R"({"input": "Hi", "answer": "Hello"})") ==
        start + "Hi ASSISTANT:«Hello<|endoftext|>»");
  CHECK(marked(gpt2, "", R"({"dialogue": ["a", "b", "c", "d"]})") ==
        start + "a ASSISTANT:«b<|endoftext|>»USER: c ASSISTANT:«d<|endoftext|>»");
  CHECK(marked(gpt2, "safe-rlhf", R"({"instruction": "Add", "input": "1, 2", "output": "3"})") ==
        start + "Add 1, 2 ASSISTANT:«3<|endoftext|>»");
  CHECK(marked(gpt2, "", R"({"input": "Hi", "answer": "(x"})") == start + "Hi ASSISTANT:(«x<|endoftext|>»");
}

TEST_CASE("a model with no template gets Alpaca's text for instructions, and completions as they are") {
  const Tokenizer gpt2(hub_folder(kGpt2));
  CHECK(marked(gpt2, "", R"({"instruction": "Greet.", "input": "", "output": "Hi"})") ==
        "Below is an instruction that describes a task. Write a response that appropriately completes the "
        "request."
        "\n\n### Instruction:\nGreet.\n\n### Response:\n«Hi<|endoftext|>»");
  CHECK(marked(gpt2, "", R"({"instruction": "Add.", "input": "1, 2", "output": 3})") ==
        "Below is an instruction that describes a task, paired with an input that provides further context. "
        "Write a "
        "response that appropriately completes the request.\n\n### Instruction:\nAdd.\n\n### Input:\n1, 2\n\n"
        "### Response:\n«3<|endoftext|>»");
  CHECK(marked(gpt2, "", R"({"prompt": "It is ", "completion": "blue"})") == "It is« blue<|endoftext|>»");
  CHECK(marked(gpt2, "", R"({"prompt": "Q\n\n", "completion": "A<|endoftext|>"})") ==
        "Q\n\n«A<|endoftext|>»");
  CHECK(marked(gpt2, "", R"({"prompt": "", "completion": ""})") == "«<|endoftext|>»");
  CHECK_THROWS_WITH(marked(gpt2, "", samples()["plain"].dump()),
                    has("no chat template") && has("chatml, qwen2.5"));
  CHECK_THROWS_WITH(marked(Tokenizer(hub_folder(kBert)), "", R"({"prompt": "a", "completion": "b"})"),
                    has("no eos_token"));
}

TEST_CASE("a built-in format adds its special tokens, and learns only the answers that the record selects") {
  const Tokenizer gpt2(hub_folder(kGpt2), with_tokens_of_format({}, "chatml"));
  CHECK(ChatFormat(gpt2, "chatml").end_of_turn_ids().at(0) == 50258);
  CHECK(marked(gpt2, "chatml",
               R"({"prompt": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}],
                                   "completion": "c"})") ==
        "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n<|im_start|>assistant\n«c<|im_"
        "end|>»\n");
  CHECK(marked(gpt2, "llama2", R"({"system": "S", "dialogue": ["a", "b"]})") ==
        "<|endoftext|>[INST] <<SYS>>\nS\n<</SYS>>\n\na [/INST]« b <|endoftext|>»");
  CHECK(encode_record(ChatFormat(gpt2, "qwen3"), record_of(samples()["inline reasoning"])).notes ==
        std::set<std::string>{"dropped reasoning, as the chat template does, in"});
  CHECK(ChatFormat(gpt2, "qwen3").fingerprint() != ChatFormat(gpt2, "chatml").fingerprint());
  CHECK_THROWS_WITH(ChatFormat(gpt2, "vicuna"), has("\"vicuna\"") && has("safe-rlhf or plain"));
  CHECK_THROWS_WITH(marked(gpt2, "chatml", samples()["tool"].dump()), has("does not support tools"));
  CHECK_THROWS_WITH(marked(gpt2, "chatml", samples()["reasoning"].dump()), has("does not support reasoning"));
  CHECK_THROWS_WITH(ChatFormat(gpt2, "mistral").encode({{{"user", "a"}, {"user", "b"}}}), has("message 2"));
}

}  // namespace
}  // namespace strain::test
