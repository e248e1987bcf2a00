// A parsed template. It never changes after parsing, so threads can share it.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/chat/jinja/builtins.h"
#include "trainer/chat/jinja/lexer.h"

namespace strain::jinja {

// The storage location of a variable. The template and each macro call have a frame, which is an array of
// slots.
struct Slot {
  int frames_up = 0;  // the number of enclosing frames to go up
  int index = 0;
};

// The variables of one block.
struct Scope {
  struct Variable {
    enum class Start { kParameter, kUndefined, kInput, kOuter };

    Start start = Start::kInput;  // what it holds when the block is entered
    int slot = 0;
    int input = 0;  // for kInput: its index in Program::inputs
    Slot outer;     // for kOuter: the variable that it starts as a copy of
  };

  std::vector<Variable> variables;
  int frame_slots = 0;  // the frame's size; set only for the scope of the template or of a macro
};

struct Expression {
  using Operator = Value (*)(const Value& left, const Value& right);

  enum class Kind {
    kConstant,     // value
    kVariable,     // slot; value is the name
    kList,         // operands are the items
    kTuple,        // operands are the items
    kDict,         // operands are alternating keys and values
    kAttribute,    // operands[0].value
    kSlice,        // operands[0][operands[1]:operands[2]:operands[3]]
    kOperator,     // operators[0](operands[0], operands[1])
    kSum,          // operands joined by "+"
    kConcat,       // operands joined by "~"
    kComparison,   // a chain, with operators[i] between operands[i] and operands[i + 1]
    kNot,          // not operands[0]
    kAnd,          // operands[0] and operands[1]
    kOr,           // operands[0] or operands[1]
    kConditional,  // operands[0] if operands[1] else operands[2]
    kCall,         // operands[0](the other operands)
    kFilter,       // operands[0] | builtin(the other operands); value is the name
    kTest,         // operands[0] is builtin(the other operands); value is the name
    kBlockText,    // what the body of a filter or set block wrote
    // These occur only as the arguments of a call.
    kNamedArgument,  // value=operands[0]
    kListArguments,  // *operands[0]
    kDictArguments,  // **operands[0]
  };

  Kind kind;
  int line;
  std::vector<const Expression*> operands;
  Value value;
  Slot slot;
  std::vector<Operator> operators;
  const Builtin* builtin = nullptr;  // null for a name that Jinja does not have
};

struct Statement;

struct Block {
  const Scope* scope = nullptr;  // null for a branch of "if", which has no variables of its own
  std::vector<const Statement*> statements;
};

struct Macro {
  std::string_view name;
  std::vector<const Expression*> parameters;  // expressions of the kind kVariable
  std::vector<const Expression*> defaults;    // null for a parameter that has none
  // The variables "caller", "varargs" and "kwargs". Each is null unless the body uses it.
  const Expression *caller = nullptr, *extra_by_position = nullptr, *extra_by_name = nullptr;
  Block body;
};

struct Statement {
  enum class Kind {
    kOutput,  // prints expressions[0]
    kIf,      // blocks[i] is for the condition expressions[i], and one more block is for "else"
    // A loop with an "if" also has a second copy of the target in expressions[2], the condition in
    // expressions[3], and their scope in blocks[2].
    kFor,         // expressions are the target and the source; blocks are the body and the "else" block
    kSet,         // expressions are the target and the value
    kSetBlock,    // like kSet, but the value is computed from the output of blocks[0]
    kFilter,      // prints expressions[0], which is made from the text of blocks[0]
    kWith,        // expressions are alternating targets and values; blocks[0] is the body
    kMacro,       // assigns `macro` to expressions[0]
    kCall,        // prints the call expressions[0], with `macro` as its caller
    kGeneration,  // marks the text of blocks[0]
    kBreak,
    kContinue,
  };

  Kind kind;
  int line;
  std::vector<const Expression*> expressions;
  std::vector<Block> blocks;
  const Expression* loop_variable = nullptr;
  const Macro* macro = nullptr;
};

struct Program {
  Block body;
  std::vector<std::string_view> inputs;  // the variables that the caller provides
  bool has_generation_blocks = false;

  // These containers own the tree's nodes, so that destroying a deep tree does not recurse.
  std::vector<Token> tokens;
  std::deque<std::string> strings;
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
  std::deque<Macro> macros;
  std::deque<Scope> scopes;
};

}  // namespace strain::jinja
