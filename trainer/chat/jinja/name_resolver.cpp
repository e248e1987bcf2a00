#include "trainer/chat/jinja/name_resolver.h"

#include <algorithm>

namespace strain::jinja {

const Scope* NameResolver::open(bool has_frame) {
  Scope* scope = &program_.scopes.emplace_back();
  current_ = &tables_.emplace_back(Table{current_, scope, has_frame ? scope : current_->frame});
  return scope;
}

void NameResolver::reopen(const Scope* scope) {
  current_ = &*std::find_if(tables_.rbegin(), tables_.rend(),
                            [&](const Table& table) { return table.scope == scope; });
}

NameResolver::Symbol& NameResolver::use(Expression& variable) {
  Symbol& symbol = current_->symbols[variable.value.text()];
  symbol.uses.push_back(&variable);
  return symbol;
}

void NameResolver::assign(Expression& variable) {
  Symbol& symbol = use(variable);
  // If the block always assigns the name before reading it, the variable never starts as the template's
  // input.
  if (symbol.uses.size() == 1 && !is_conditional()) symbol.start = Scope::Variable::Start::kUndefined;
  symbol.is_assigned = true;
}

void NameResolver::declare_parameter(Expression& variable) {
  Symbol& symbol = use(variable);
  symbol.start = Scope::Variable::Start::kParameter;
  symbol.is_assigned = true;
}

std::optional<Slot> NameResolver::find_outer(const Table& table, std::string_view name) {
  int frames_up = 0;
  for (const Table* inner = &table; inner->parent != nullptr; inner = inner->parent) {
    if (inner->frame != inner->parent->frame) ++frames_up;
    if (const auto found = inner->parent->symbols.find(name); found != inner->parent->symbols.end()) {
      return Slot{found->second.slot.frames_up + frames_up, found->second.slot.index};
    }
  }
  return std::nullopt;
}

void NameResolver::resolve() {
  using Start = Scope::Variable::Start;
  std::map<std::string_view, int> inputs;
  for (Table& table : tables_) {
    for (auto& [name, symbol] : table.symbols) {
      const std::optional<Slot> outer =
          symbol.start == Start::kParameter ? std::nullopt : find_outer(table, name);
      if (outer && !symbol.is_assigned) {
        symbol.slot = *outer;
      } else {
        symbol.slot = {0, table.frame->frame_slots++};
        Scope::Variable variable{.start = outer ? Start::kOuter : symbol.start,
                                 .slot = symbol.slot.index,
                                 .outer = outer.value_or(Slot())};
        if (variable.start == Start::kInput) {
          const auto [input, is_new] = inputs.try_emplace(name, inputs.size());
          if (is_new) program_.inputs.push_back(name);
          variable.input = input->second;
        }
        table.scope->variables.push_back(variable);
      }
      for (Expression* each : symbol.uses) each->slot = symbol.slot;
    }
  }
}

}  // namespace strain::jinja
