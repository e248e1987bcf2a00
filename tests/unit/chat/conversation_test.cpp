#include "trainer/data/columns/conversation.h"

#include <sstream>

#include "tests/support/catch.h"
#include "tests/unit/chat/fixtures.h"

namespace strain::test {
namespace {

using json = ExactJson;

// Summarizes a record's conversations as in "user:a assistant:b [input]". A ! follows an answer that is not
// learned.
std::string outline(const std::string& record) {
  std::string text;
  for (const Conversation& conversation : conversations_of(parsed_record(record)).conversations) {
    for (const ExactJson& tool : conversation.tools) text += tool.dump() + ' ';
    for (const Message& message : conversation.messages) {
      const std::string reasoning = message.keys.value("reasoning_content", "");
      text += message.role + ':' + (reasoning.empty() ? "" : '(' + reasoning + ')') + message.text();
      for (const ExactJson& call : message.keys.value("tool_calls", ExactJson())) {
        const ExactJson& arguments = call["function"]["arguments"];
        text += '@' + call["function"]["name"].get<std::string>();
        text += arguments.is_string() ? arguments.get<std::string>() : arguments.dump();
      }
      text += message.role == "assistant" && !message.is_learned ? "! " : " ";
    }
    text += '[' + conversation.input + ']';
  }
  return text;
}

TEST_CASE("each form of record becomes messages") {
  const auto [record, wanted] = GENERATE(table<std::string, std::string>({
      {R"({"input": "a", "answer": "b", "dialogue": null})", "user:a assistant:b []"},
      {R"({"dialogue": ["a", "b", "c", "d"]})", "user:a assistant:b user:c assistant:d []"},
      {R"({"prompt": "a", "completion": 7, "id": 1})", "user:a assistant:7 []"},
      {R"({"question": "a", "context": "c", "answer": "b"})", "user:a assistant:b [c]"},
      {R"({"instruction": "a", "context": "c", "response": "b"})", "user:a assistant:b [c]"},
      {R"({"instruction": "a", "input": null, "output": "b", "system": "s", "history": [["q", "r"]]})",
       "system:s user:q assistant:r user:a assistant:b []"},
      {R"({"history": [["q", "r"]], "prompt": [{"role": "system", "content": "s"}, {"role": "user", "content": "a"}],
           "completion": "b"})",
       "system:s user:q assistant:r user:a assistant:b []"},
      {R"({"instruction": "a", "instances": [{"input": "1", "output": "b"}, {"input": "2", "output": "c"}]})",
       "user:a assistant:b [1]user:a assistant:c [2]"},
      {R"({"conversations": [{"from": "human", "value": "a"}, {"from": "Function_Call", "value": "{\"name\": \"f\"}"},
                             {"from": "observation", "value": "o"}, {"from": "GPT", "value": "b"}], "tools": ""})",
       "user:a assistant:@f{} tool:o assistant:b []"},
      {R"({"prompt": "a", "messages": [{"role": "assistant", "content": "x", "weight": 0},
                                       {"role": "assistant", "content": "b", "tool_calls": null}]})",
       "assistant:x! assistant:b []"},
      {R"({"tools": "[{\"z\": 1, \"a\": 2}]", "messages": [{"role": "assistant", "content": [
           {"type": "reasoning", "value": "r"}, {"type": "text", "text": "a"}, "b",
           {"type": "tool_call", "value": "{\"name\": \"f\", \"arguments\": {\"z\": 1, \"a\": 2}}"}]}]})",
       R"({"z":1,"a":2} assistant:(r)ab@f{"z":1,"a":2} [])"},
      {R"({"messages": [{"role": "assistant", "content": null,
                         "tool_calls": [{"function": {"name": "f", "arguments": "{\"x\": 1}"}}]}]})",
       R"(assistant:@f{"x": 1} [])"},
  }));
  CHECK(outline(record) == wanted);
}

TEST_CASE("a record that is not a conversation is refused, and the error names the field") {
  const auto [record, message] = GENERATE(table<std::string, std::string>({
      {R"({"prompt": "a", "chosen": "b", "completion": null})",
       R"(it has "prompt", "chosen", "completion" (null))"},
      {R"({"instruction": "a"})", "\"output\" is missing"},
      {R"({"input": "a", "answer": ["b"]})", "\"answer\" should be a text"},
      {R"({"input": "a", "answer": "b", "dialogue": ["a", "b"]})", "both"},
      {R"({"messages": "hello"})", "\"messages\" should be a list"},
      {R"({"messages": []})", "no assistant message to learn from"},
      {R"({"messages": [{"role": "user", "content": "a"}]})", "no assistant message to learn from"},
      {R"({"messages": ["a"]})", "\"messages[0]\" should be an object"},
      {R"({"messages": [{"role": "narrator", "content": "a"}]})", R"("messages[0].role" is "narrator")"},
      {R"({"messages": [{"role": "assistant"}]})", "\"messages[0].content\" is missing"},
      {R"({"messages": [{"role": "assistant", "content": "a", "weight": 0.5}]})", "neither 0 nor 1"},
      {R"({"messages": [{"role": "user", "content": [{"type": "image"}]}]})", "the type \"image\""},
      {R"({"messages": [{"role": "assistant", "tool_calls": [3]}]})", "no \"name\""},
      {R"({"system": "s", "messages": [{"role": "system", "content": "t"}]})", "differs"},
      {R"({"prompt": "a", "completion": "b", "tools": "[{"})", "\"tools\" is not JSON"},
  }));
  CHECK_THROWS_WITH(outline(record), has(message));
}

TEST_CASE("a record for generation holds a prompt, or messages that await an answer") {
  const auto roles = [](std::string_view record) {
    const SftRecord read = prompt_of(parsed_record(record));
    std::string text;
    for (const Message& message : read.conversations.front().messages) text += message.role + ' ';
    return text;
  };
  CHECK(roles(R"({"prompt": "a", "system": "s"})") == "system user ");
  CHECK(roles(R"({"prompt": [{"role": "user", "content": "a"}], "history": [["q", "r"]]})") ==
        "user assistant user ");
  CHECK_THROWS_WITH(roles(R"({"question": "a"})"), has("\"question\". Name its column \"prompt\""));
  CHECK_THROWS_WITH(roles(R"({"messages": [{"role": "assistant", "content": "a"}]})"),
                    has("Remove the last answer"));
}

TEST_CASE("a record whose instances would expand beyond 64 MiB is refused") {
  const json record{{"instruction", std::string(1 << 20, 'a')},
                    {"instances", std::vector<json>(100, json::object({{"output", "b"}}))}};
  CHECK_THROWS_WITH(outline(record.dump()), has("100 instances") && has("64 MiB"));
}

TEST_CASE("every conversation of the corpus has answers to learn") {
  const auto [name, count] = GENERATE(table<std::string, int>({{"alpaca-style-rasbt.json", 1100},
                                                               {"messages-multiturn.jsonl", 128},
                                                               {"messages-typed-parts.jsonl", 50},
                                                               {"self-instruct-seed-tasks.jsonl", 175},
                                                               {"sharegpt-fastchat-dummy.json", 500}}));
  std::istringstream file(contents(corpus_dir() / "text/sft" / name));
  json records = name.ends_with(".json") ? json::parse(file) : json::array();
  for (std::string line; std::getline(file, line);) records.push_back(json::parse(line));
  const Tokenizer& tokenizer = smol_lm();
  const ChatFormat chat(tokenizer, name.starts_with("messages-typed") ? "qwen3" : "");
  const int32_t end_of_turn = chat.end_of_turn_ids().at(0);
  int found = 0;
  for (const json& record : records) {
    for (const Conversation& conversation : conversations_of(record_of(record)).conversations) {
      const ChatEncoding encoding = chat.encode(conversation);
      int64_t learned_ends = 0;
      for (size_t i = 0; i < encoding.ids.size(); ++i) {
        learned_ends += encoding.is_answer[i] && encoding.ids[i] == end_of_turn ? 1 : 0;
      }
      REQUIRE(learned_ends == std::ranges::count(conversation.messages, "assistant", &Message::role));
      ++found;
    }
  }
  CHECK(found == count);
}

}  // namespace
}  // namespace strain::test
