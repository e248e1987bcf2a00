#pragma once

#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "trainer/chat/jinja/program.h"

namespace strain::jinja {

// Gives each variable a slot, by Jinja's rules. A block that assigns to a name gets a variable of its own,
// which starts as a copy of the enclosing block's. So nothing that a loop's body sets outlives one round.
class NameResolver {
 public:
  explicit NameResolver(Program& program) : program_(program) {}

  // Blocks are opened and closed as the parser meets them. The template and each macro have a frame.
  const Scope* open(bool has_frame = false);
  void close() { current_ = current_->parent; }
  void reopen(const Scope* scope);

  // Each takes an expression of the kind kVariable.
  void read(Expression& variable) { use(variable); }
  void assign(Expression& variable);
  void declare_parameter(Expression& variable);

  // Whether the parser is in an "if" of the current block.
  bool is_conditional() const { return current_->open_ifs > 0; }
  void enter_if() { ++current_->open_ifs; }
  void leave_if() { --current_->open_ifs; }

  // Fills in all slots. It comes last, since a block sees the names that enclosing blocks set after it.
  void resolve();

 private:
  struct Symbol {
    Scope::Variable::Start start = Scope::Variable::Start::kInput;
    bool is_assigned = false;
    std::vector<Expression*> uses;
    Slot slot;
  };

  struct Table {
    Table* parent;
    Scope* scope;
    Scope* frame;
    std::map<std::string_view, Symbol> symbols;
    int open_ifs = 0;
  };

  Symbol& use(Expression& variable);
  static std::optional<Slot> find_outer(const Table& table, std::string_view name);

  Program& program_;
  std::deque<Table> tables_;  // each after its parent
  Table* current_ = nullptr;
};

}  // namespace strain::jinja
