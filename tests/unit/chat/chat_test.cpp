// Tests how a template is chosen, and which tokens are learned with it.
#include "tests/support/catch.h"
#include "tests/unit/chat/fixtures.h"

namespace strain::test {
namespace {

constexpr const char* kExchange =
    R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"},
                     {"role": "user", "content": "c"}, {"role": "assistant", "content": "d"}]})";

std::string chat_ml(const std::string& content) {
  return "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ " + content +
         " }}<|im_end|>\n{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}";
}

struct SmolLm {
  // Writes a tokenizer folder whose settings have `templates` as their "chat_template", and returns its path.
  std::string folder_with(const ExactJson& templates) const {
    const ExactJson settings{{"eos_token", "<|endoftext|>"}, {"chat_template", templates}};
    return write_files(dir, "model",
                       {hub_file(kSmolLm, "tokenizer.json"), {"tokenizer_config.json", settings.dump()}});
  }

  ScratchDir dir;
  const Tokenizer& tokenizer = smol_lm();
};

TEST_CASE_METHOD(SmolLm, "a user's template is a file or a text, and is exported") {
  const std::string source = chat_ml("m.content | upper"), file = dir.write("mine.jinja", source);
  for (const std::string& choice : {source, file}) {
    CHECK(marked(tokenizer, choice, kExchange) ==
          "<|im_start|>user\nA<|im_end|>\n<|im_start|>assistant\n«B<|im_end|>»\n"
          "<|im_start|>user\nC<|im_end|>\n<|im_start|>assistant\n«D<|im_end|>»\n");
    CHECK(ChatFormat(tokenizer, choice).exported_template() == source);
    CHECK(ChatFormat(tokenizer, choice).end_of_turn_ids().at(0) == tokenizer.id_of("<|im_end|>"));
  }
  const std::string before = ChatFormat(tokenizer, file).fingerprint();
  dir.write("mine.jinja", chat_ml("m.content"));
  CHECK(ChatFormat(tokenizer, file).fingerprint() != before);
  CHECK(ChatFormat(tokenizer, "").exported_template().empty());
}

TEST_CASE_METHOD(SmolLm, "a mistyped name or path is never taken for a template") {
  for (const std::string& choice : {std::string("chatML"), dir / "absent.jinja", dir.path().string()}) {
    CHECK_THROWS_WITH(ChatFormat(tokenizer, choice), has("neither a built-in format, a file nor Jinja text"));
    CHECK_THROWS_WITH(with_tokens_of_format({}, choice), has("safe-rlhf or plain"));
  }
  CHECK_THROWS_WITH(ChatFormat(tokenizer, "{{ folder }}/mine.jinja"),
                    has("never uses the variable \"messages\""));
  CHECK_THROWS_WITH(ChatFormat(tokenizer, dir.write("notes.txt", "Hello")), has("notes.txt never uses"));
  CHECK_THROWS_WITH(ChatFormat(tokenizer, "{% for m in messages %}"), has("cannot be read: line 1"));
}

TEST_CASE_METHOD(SmolLm, "a model's broken template is an error only for a conversation that needs it") {
  const Tokenizer broken(folder_with("{% include '/etc/hostname' %}"));
  const ChatFormat chat(broken, "");
  CHECK(chat.end_of_turn_ids().empty());
  CHECK_NOTHROW(chat.fingerprint());
  CHECK(marked(broken, "", R"({"prompt": "a ", "completion": "b"})") == "a« b<|endoftext|>»");
  CHECK_NOTHROW(marked(broken, "chatml", kExchange));
  CHECK_THROWS_WITH(marked(broken, "", kExchange), has(dir / "model") && has("include"));
}

TEST_CASE_METHOD(SmolLm, "an error that a template raises reaches the user") {
  CHECK_THROWS_WITH(
      marked(tokenizer, chat_ml("raise_exception('Not c.') if m.content == 'c' else m.content"), kExchange),
      has("fails on this conversation") && has("Not c."));
}

TEST_CASE_METHOD(SmolLm, "a conversation with tools gets the model's template for tools") {
  const Tokenizer two(
      folder_with({{{"name", "default"}, {"template", chat_ml("m.content")}},
                   {{"name", "tool_use"}, {"template", "{{ tools[0] | tojson }}" + chat_ml("m.content")}}}));
  const std::string text = "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n«b<|im_end|>»\n";
  CHECK(marked(two, "", R"({"dialogue": ["a", "b"], "tools": []})") == text);
  CHECK(marked(two, "", R"({"dialogue": ["a", "b"], "tools": [{"name": "f"}]})") ==
        R"({"name": "f"})" + text);
}

TEST_CASE_METHOD(SmolLm, "the date is in the fingerprint only if the template uses it") {
  const std::string dated = "{{ strftime_now('%A %d %b %Y') }}" + chat_ml("m.content");
  CHECK_THAT(marked(tokenizer, dated, kExchange), has("Friday 31 Jan 2025"));
  const auto fingerprint = [&](const std::string& choice, const char* date) {
    return ChatFormat(tokenizer, choice, date).fingerprint();
  };
  CHECK(fingerprint(dated, "2025-01-31") != fingerprint(dated, "2025-02-01"));
  CHECK(fingerprint("", "2025-01-31") == fingerprint("", "2025-02-01"));
}

TEST_CASE_METHOD(SmolLm,
                 "answers are found in templates that have no tags, or that move and test their texts") {
  const std::string prompt = "{{ 'assistant:' if add_generation_prompt }}";
  const auto [source, wanted] = GENERATE_COPY(table<std::string, std::string>({
      {"{% for m in messages %}{{ m.role }}: {{ m.content }}{{ ' END' if m.role == 'assistant' }}\n{% endfor "
       "%}" +
           prompt,
       "user: a\nassistant:« b END»\nuser: c\nassistant:« d END»\n"},
      {"{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}" + prompt,
       "user: a\nassistant:« b\n»user: c\nassistant:« d\n»"},
      {"{% for m in messages %}{{ m.role }}: {{ {'a': 'A', 'c': 'C'}.get(m.content, m.content) ~ eos_token "
       "}}{% endfor %}" +
           prompt,
       "user: A<|im_end|>assistant:« b<|im_end|>»user: C<|im_end|>assistant:« d<|im_end|>»"},
      {"{% for m in messages %}{% generation %}{{ m.role }}{% endgeneration %}: {{ m.content }}\n{% endfor "
       "%}",
       "«user»: a\n«assistant»: b\n«user»: c\n«assistant»: d\n"},
  }));
  CHECK(marked(tokenizer, source, kExchange) == wanted);
}

TEST_CASE_METHOD(SmolLm,
                 "an answer that a template rewrites in earlier turns is learned as the final text has it") {
  const ChatFormat chat(tokenizer, trl_template("qwen3"));
  const ChatEncoding found = encode_record(chat, parsed_record(R"({"messages": [
      {"role": "user", "content": "a"}, {"role": "assistant", "content": "<think>r</think>b"},
      {"role": "user", "content": "c"}, {"role": "assistant", "content": "d", "reasoning": "s"},
      {"role": "user", "content": "<tool_response>e</tool_response>"}, {"role": "assistant", "content": "f"}]})"));
  CHECK(marked(tokenizer, found) ==
        "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n«b<|im_end|>»\n"
        "<|im_start|>user\nc<|im_end|>\n<|im_start|>assistant\n«<think>\ns\n</think>\n\nd<|im_end|>»\n"
        "<|im_start|>user\n<tool_response>e</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n«<think>\n\n</think>\n\nf<|im_end|>»\n");
  CHECK(found.notes == std::set<std::string>{"dropped reasoning, as the chat template does, in"});
}

TEST_CASE(
    "an answer with no end token of its own is learned up to and including the tag that starts the next "
    "message") {
  const Tokenizer tokenizer(hub_folder(kSmolLm),
                            {.special_tokens = {"<|user|>", "<|assistant|>", "<|observation|>"}});
  const ChatEncoding found =
      encode_record(ChatFormat(tokenizer, trl_template("glm4moe")), parsed_record(kExchange));
  CHECK_THAT(marked(tokenizer, found),
             has("<|assistant|>«\n<think></think>\nb<|user|>»\nc<|assistant|>«\n<think></think>\nd»"));
  CHECK_THAT(*found.notes.begin(), has("found no end token"));
}

TEST_CASE("the tokens that end a turn are those at which each model's own generation stops") {
  using Tokens = std::vector<std::string>;
  const Tokens all{"<|eot_id|>",        "<|return|>",       "<|call|>",
                   "<|end|>",           "<|user|>",         "<|observation|>",
                   "<turn|>",           "<|tool_response>", "<|start_header_id|>",
                   "<|end_header_id|>", "</tool_call>"};
  const Tokenizer tokenizer(hub_folder(kSmolLm), {.special_tokens = all});
  for (const auto& [name, wanted] :
       std::map<std::string, Tokens>{{"qwen2_5_base", {"<|im_end|>"}},
                                     {"llama3_1", {"<|eot_id|>"}},
                                     {"llama3_1_v2", {"<|eot_id|>"}},
                                     {"phi3", {"<|end|>"}},
                                     {"gptoss", {"<|return|>", "<|call|>"}},
                                     {"glm4moe", {"<|user|>", "<|observation|>"}},
                                     {"gemma4_training", {"<turn|>", "<|tool_response>"}},
                                     {"gemma3", {}}}) {  // its end tag is not a token in this tokenizer
    Tokens found;
    for (const int32_t id : ChatFormat(tokenizer, trl_template(name)).end_of_turn_ids())
      found.emplace_back(tokenizer.token(id));
    CAPTURE(name);
    CHECK(found == wanted);
  }
}

TEST_CASE_METHOD(SmolLm,
                 "text that a template drops is reported, and is an error if nothing is left to learn") {
  const ExactJson records = ExactJson::parse(chat_case("conversations.json"));
  CHECK(encode_record(ChatFormat(tokenizer, trl_template("phi3")), record_of(records["tool"])).notes ==
        std::set<std::string>{"dropped a tool call, as the chat template does, in",
                              "dropped a tool's result, as the chat template does, in",
                              "dropped the tools, as the chat template does, in"});
  CHECK(encode_record(ChatFormat(tokenizer, trl_template("qwen2_5")), record_of(records["tool"]))
            .notes.empty());
  CHECK_THROWS_WITH(marked(tokenizer, "", chat_case("functions-column.jsonl")),
                    has("does not write message 2 (a tool call)"));
  const std::string last_two = "{% set messages = messages[-2:] %}" + chat_ml("m.content");
  CHECK_THROWS_WITH(marked(tokenizer, last_two, kExchange), has("does not write message 2 (an answer)"));
}

TEST_CASE_METHOD(SmolLm, "a conversation of 10,000 messages has every answer learned") {
  Conversation conversation;
  for (int i = 0; i < 10'000; ++i)
    conversation.messages.push_back({i % 2 == 0 ? "user" : "assistant", "yes"});
  const std::vector<bool> learned = ChatFormat(tokenizer, "").encode(conversation).is_answer;
  CHECK(std::ranges::count(learned, true) == int64_t{5000} * 2);

  CHECK_THROWS_WITH(
      ChatFormat(tokenizer, "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}")
          .encode(conversation),
      has("too long for the 5000 separate spans"));

  // This template compares each text, so each needs a rendering of its own, and the number of those is
  // limited.
  conversation.messages.resize(600);
  CHECK_THROWS_WITH(
      ChatFormat(tokenizer, chat_ml("'no' if m.content == 'yes' else m.content")).encode(conversation),
      has("rewrites so many"));
}

TEST_CASE("a prompt that is not UTF-8 is refused before a template steps through it") {
  const ScratchDir dir;
  dir.write("vocab.txt", "[UNK]\n[CLS]\n[SEP]\n");
  dir.write("chat_template.jinja",
            "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content[:] }}<|im_end|>\n{% endfor %}");
  const Tokenizer tokenizer(dir.path());
  const Conversation question{.messages = {{"user", "caf\xE9"}}};
  CHECK_THROWS_WITH(ChatFormat(tokenizer, "").generation_prompt(question), has("not UTF-8 after"));
}

}  // namespace
}  // namespace strain::test
