#include "trainer/chat/jinja/template.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/jinja/globals.h"
#include "trainer/chat/jinja/interpreter.h"
#include "trainer/chat/jinja/json_value.h"
#include "trainer/chat/jinja/parser.h"

namespace strain::jinja {
namespace {

constexpr size_t kMaxSourceBytes = 1 << 20;

struct InputSize {
  // Values that are nested too deeply are skipped here; from_json() rejects them later.
  void add(const ExactJson& json, int depth) {
    ++values;
    if (json.is_string()) bytes += std::ssize(json.get_ref<const std::string&>());
    if (!json.is_structured() || depth == kMaxValueDepth) return;
    for (auto each = json.begin(); each != json.end(); ++each) {
      if (json.is_object()) bytes += std::ssize(each.key());
      add(*each, depth + 1);
    }
  }

  int64_t values = 0, bytes = 0;
};

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxSourceBytes) refuse_at(1, "the template is larger than 1 MiB");
  auto program = std::make_shared<Program>();
  program->tokens = tokenize(source);
  Parser(*program).parse();
  program_ = std::move(program);
}

Rendering Template::render(const ExactJson& variables, const std::tm& now) const {
  InputSize size;
  size.add(variables, 0);
  const Budget budget(size.values, size.bytes);
  int line = 1;
  try {
    Globals globals(now);
    Items inputs;
    inputs.reserve(program_->inputs.size());
    for (const std::string_view name : program_->inputs) {
      const auto given = variables.find(name);
      inputs.push_back(given == variables.end() ? globals.find(name) : from_json(*given));
    }
    const Value text = Interpreter(std::move(inputs), line).run(*program_);
    const Marks marks = text.marks();
    return {std::string(text.text()), {marks.begin(), marks.end()}};
  } catch (const Error& error) {
    refuse_at(line, error.what());
  }
}

bool Template::has_generation_marks() const { return program_->has_generation_blocks; }

bool Template::mentions(std::string_view name) const {
  return std::ranges::count(program_->inputs, name) > 0;
}

}  // namespace strain::jinja
