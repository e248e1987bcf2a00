#include "trainer/data/columns/template_inputs.h"

#include <utility>

#include "trainer/io/unicode.h"

namespace strain {

void read_calls(const Field& field, Message& message) {
  ExactJson calls = field.json();
  if (!calls.is_array()) calls = ExactJson::array({calls});
  for (ExactJson& call : calls) {
    if (!call.contains("function")) {
      ExactJson bare = std::exchange(call, ExactJson::object());
      if (bare.contains("id")) call["id"] = bare["id"];
      for (const char* key : {"id", "type"}) {
        if (bare.contains(key)) bare.erase(key);
      }
      call["function"] = std::move(bare);
    }
    if (!call.contains("type")) call["type"] = "function";
    ExactJson& function = call["function"];
    if (!function.contains("name") || !function["name"].is_string())
      field.refuse("holds a call with no \"name\"");
    if (!function.contains("arguments")) {
      if (function.contains("args")) field.refuse("holds a call with \"args\"", "Name them \"arguments\"");
      ExactJson arguments = function.value("parameters", ExactJson::object());
      function.erase("parameters");
      function["arguments"] = std::move(arguments);
    }
    message.keys["tool_calls"].push_back(std::move(call));
  }
}

ExactJson read_tools(const Field& record) {
  ExactJson tools;
  for (const char* column : {"tools", "functions"}) {
    const Field field = record[column];
    ExactJson list = field.is_empty() ? ExactJson::array() : field.json();
    if (!list.is_array()) field.refuse("is not a list");
    if (!list.empty() && !tools.is_null()) field.refuse("stands beside \"tools\"", "Keep one of the two");
    for (ExactJson& tool : list) {
      if (tool.is_string()) tool = parse_exact_json(tool.get<std::string>()).value_or(nullptr);
      if (!tool.is_object()) field.refuse("holds a definition that is not a JSON object");
      const bool is_bare = column == std::string_view("functions") && !tool.contains("function");
      tools.push_back(is_bare ? ExactJson{{"type", "function"}, {"function", tool}} : std::move(tool));
    }
  }
  return tools;
}

ExactJson read_variables(const Field& record, std::vector<UnreadField>& unread) {
  ExactJson variables = ExactJson::object();
  const auto add = [&](const std::string& name, const Field& field) {
    if (variables.contains(name)) field.refuse("is given twice", "Keep one of the two");
    variables[name] = field.value();
    if (!field.is_empty()) unread.push_back(unread_field(name, field, UnreadField::Place::kVariable));
  };
  for (const char* column : {"enable_thinking", "reasoning_effort", "documents"}) {
    const Field field = record[column];
    if (field.is_empty()) continue;
    add(column, field);
    // A CSV file can give a boolean only as text.
    const std::string text = field.is_text() ? ascii_lower_case(field.text()) : "";
    if (text == "true" || text == "false") variables[column] = text == "true";
  }
  const Field given = record["chat_template_kwargs"];
  if (given.is_empty()) return variables;
  const ExactJson object = given.json();
  FieldLog log{given.ignored()};
  for (const auto& [name, field] : Field(object, given.path(), log).members()) {
    for (const char* own :
         {"messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template"}) {
      if (name == own) field.refuse("cannot be set here", "Remove it");
    }
    add(name, field);
  }
  return variables;
}

}  // namespace strain
