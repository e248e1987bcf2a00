#pragma once

#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "trainer/chat/jinja/program.h"

namespace strain::jinja {

// Assigns a slot to each variable, following Jinja's scoping rules. A block that assigns to a name gets its
// own variable, which starts as a copy of the enclosing block's. So a value set in a loop's body lasts only
// for that iteration.
class NameResolver {
 public:
  explicit NameResolver(Program& program) : program_(program) {}

  // The parser opens and closes a scope for each block. Only the template and its macros have their own
  // frame.
  const Scope* open(bool has_frame = false);
  void close() { current_ = current_->parent; }
  void reopen(const Scope* scope);

  // Each of these takes an expression of the kind kVariable.
  void read(Expression& variable) { use(variable); }
  void assign(Expression& variable);
  void declare_parameter(Expression& variable);

  // Returns whether the parser is inside an "if" within the current block.
  bool is_conditional() const { return current_->open_ifs > 0; }
  void enter_if() { ++current_->open_ifs; }
  void leave_if() { --current_->open_ifs; }

  // Assigns all the slots. This runs after parsing, because a block can see names that an enclosing block
  // sets later.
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
  std::deque<Table> tables_;  // each table comes after its parent
  Table* current_ = nullptr;
};

}  // namespace strain::jinja
