#include "trainer/formats/pickle.h"

#include <charconv>
#include <map>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

using Kind = Pickled::Kind;
using Items = std::vector<const Pickled*>;

const Pickled kNone;

// These are the opcodes of the binary protocols 2 to 5, named as in Python's pickletools.
// clang-format off
enum Opcode {
  kMark = '(', kStop = '.', kPop = '0', kPopMark = '1', kProto = 0x80, kFrame = 0x95,
  kNoneValue = 'N', kNewTrue = 0x88, kNewFalse = 0x89, kBinFloat = 'G',
  kInt = 'I', kBinInt = 'J', kBinInt1 = 'K', kBinInt2 = 'M', kLong1 = 0x8a, kLong4 = 0x8b,
  kShortBinString = 'U', kShortBinBytes = 'C', kShortBinUnicode = 0x8c,
  kBinString = 'T', kBinBytes = 'B', kBinUnicode = 'X',
  kBinUnicode8 = 0x8d, kBinBytes8 = 0x8e, kByteArray8 = 0x96,
  kEmptyTuple = ')', kTuple1 = 0x85, kTuple2 = 0x86, kTuple3 = 0x87, kTuple = 't',
  kEmptyList = ']', kAppend = 'a', kAppends = 'e', kEmptySet = 0x8f, kAddItems = 0x90, kFrozenSet = 0x91,
  kEmptyDict = '}', kSetItem = 's', kSetItems = 'u',
  kBinGet = 'h', kLongBinGet = 'j', kBinPut = 'q', kLongBinPut = 'r', kMemoize = 0x94,
  kGlobal = 'c', kStackGlobal = 0x93, kReduce = 'R', kNewObj = 0x81, kNewObjEx = 0x92, kBuild = 'b',
  kBinPersId = 'Q',
};
// clang-format on

class Unpickler {
 public:
  Unpickler(ByteReader& bytes, std::deque<Pickled>& values) : bytes_(bytes), values_(values) {}

  const Pickled* run() {
    for (int64_t opcode = bytes_.number(1); opcode != kStop; opcode = bytes_.number(1)) {
      count_instructions(1);
      execute(opcode);
    }
    return &top();
  }

 private:
  void execute(int64_t opcode) {
    // clang-format off
    switch (opcode) {
      case kProto: return bytes_.skip(1);
      case kFrame: return bytes_.skip(8);
      case kMark: return mark();
      case kPop: case kBuild: pop(1); return;
      case kPopMark: pop_to_mark(); return;

      case kNoneValue: return push({});
      case kNewTrue: case kNewFalse: return push({Kind::kInteger, opcode == kNewTrue ? 1 : 0});
      case kBinInt1: return push({Kind::kInteger, bytes_.number(1)});
      case kBinInt2: return push({Kind::kInteger, bytes_.number(2)});
      case kBinInt: return push_signed(4);
      case kLong1: return push_signed(bytes_.number(1));
      case kLong4: return push_signed(bytes_.number(4));
      case kInt: return push_decimal(bytes_.line());
      case kBinFloat: bytes_.skip(8); return push({Kind::kOther});
      case kShortBinString: case kShortBinBytes: case kShortBinUnicode: return push_text(1);
      case kBinString: case kBinBytes: case kBinUnicode: return push_text(4);
      case kBinUnicode8: case kBinBytes8: case kByteArray8: return push_text(8);

      case kEmptyTuple: case kEmptyList: case kEmptySet: return push({Kind::kSequence});
      case kTuple1: case kTuple2: case kTuple3:
        return push({.kind = Kind::kSequence, .items = pop(opcode - kTuple1 + 1)});
      case kTuple: case kFrozenSet: return push({.kind = Kind::kSequence, .items = pop_to_mark()});
      case kAppend: return extend(Kind::kSequence, pop(1));
      case kAppends: case kAddItems: return extend(Kind::kSequence, pop_to_mark());
      case kEmptyDict: return push({Kind::kDict});
      case kSetItem: return extend(Kind::kDict, pop(2));
      case kSetItems: return extend(Kind::kDict, pop_to_mark());

      case kBinPut: return put_in_memo(bytes_.number(1));
      case kLongBinPut: return put_in_memo(bytes_.number(4));
      case kMemoize: return put_in_memo(std::ssize(memo_));
      case kBinGet: return get_from_memo(bytes_.number(1));
      case kLongBinGet: return get_from_memo(bytes_.number(4));

      case kGlobal: { const std::string module = bytes_.line(); return push_global(module, bytes_.line()); }
      case kStackGlobal: { const Items names = pop(2); return push_global(names[0]->text, names[1]->text); }
      case kReduce: case kNewObj: return push_call(pop(2));
      case kNewObjEx: return push_call(pop(3));
      case kBinPersId: return push({.kind = Kind::kPersistent, .items = pop(1)[0]->items});
      default: refuse(fmt::format("has the unknown instruction {:#04x}", opcode));
    }
    // clang-format on
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    refuse_torch_file(bytes_.file(),
                      fmt::format("its pickle {}, at byte {}", cause, bytes_.offset_bytes() - 1));
  }

  [[noreturn]] void refuse_limit(std::string_view limit) const {
    throw Error("{}: its pickle is beyond the limit of {}. Save only the weights, as safetensors.",
                bytes_.file().path().string(), limit);
  }

  // Copying is counted too, since one short instruction can copy a long value.
  void count_instructions(size_t instructions) {
    instructions_ += static_cast<int64_t>(instructions);
    if (instructions_ > kMaxPickleInstructions)
      refuse_limit(fmt::format("{} instructions", kMaxPickleInstructions));
  }

  void push(Pickled value) {
    count_instructions((value.text.size() + value.items.size() * sizeof(void*)) / 64);
    stack_.push_back(&values_.emplace_back(std::move(value)));
  }

  void push_text(int length_bytes) {
    push({.kind = Kind::kText, .text = bytes_.text(bytes_.number(length_bytes))});
  }

  void push_signed(int64_t bytes) {
    if (bytes > 8) {
      bytes_.skip(bytes);
      return push({Kind::kOther});
    }
    const int64_t unused_bits = (64 - 8 * bytes) % 64;
    push({Kind::kInteger, bytes_.number(static_cast<int>(bytes)) << unused_bits >> unused_bits});
  }

  // Python 2 writes an integer of more than 32 bits this way.
  void push_decimal(const std::string& digits) {
    int64_t value = 0;
    const bool fits = std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc();
    push({fits ? Kind::kInteger : Kind::kOther, value});
  }

  void push_global(const std::string& module, const std::string& name) {
    push({.kind = Kind::kGlobal, .text = module + '.' + name});
  }

  void push_call(const Items& parts) {
    const Pickled& callee = *parts[0];
    const Pickled& arguments = *parts[1];
    const std::string name = callee.kind == Kind::kGlobal ? callee.text : "";
    if (name != "collections.OrderedDict") return push({Kind::kCall, 0, name, arguments.items});
    // Python 2 passes OrderedDict a list of pairs. Python 3 sets the items afterwards.
    Items items;
    for (const Pickled* pair : arguments.at(0).items) items.insert(items.end(), {&pair->at(0), &pair->at(1)});
    push({.kind = Kind::kDict, .items = std::move(items)});
  }

  void mark() {
    if (std::ssize(marks_) == kMaxPickleNesting) refuse_limit(fmt::format("{} levels", kMaxPickleNesting));
    marks_.push_back(std::ssize(stack_));
  }

  void need(int64_t count) const {
    if (std::ssize(stack_) - (marks_.empty() ? 0 : marks_.back()) < count) refuse("lacks a value");
  }

  Pickled& top() {
    need(1);
    return *stack_.back();
  }

  Items pop(int64_t count) {
    need(count);
    Items items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) refuse("lacks a mark");
    const int64_t count = std::ssize(stack_) - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  void extend(Kind kind, const Items& items) {
    Pickled& target = top();
    if (target.kind == Kind::kCall) return;  // a container of a class that we do not know
    if (target.kind != kind || (kind == Kind::kDict && items.size() % 2 != 0)) refuse("misplaces an item");
    target.items.insert(target.items.end(), items.begin(), items.end());
  }

  void put_in_memo(int64_t key) { memo_[key] = &top(); }

  void get_from_memo(int64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) refuse("refers to a value that it does not have");
    stack_.push_back(found->second);
  }

  ByteReader& bytes_;
  std::deque<Pickled>& values_;
  std::vector<Pickled*> stack_;
  std::vector<int64_t> marks_;
  std::map<int64_t, Pickled*> memo_;
  int64_t instructions_ = 0;
};

}  // namespace

const Pickled& Pickled::at(size_t index) const { return index < items.size() ? *items[index] : kNone; }

const Pickled& Pickled::at(std::string_view key) const {
  for (size_t i = kind == Kind::kDict ? items.size() : 0; i > 0; i -= 2) {
    if (items[i - 2]->kind == Kind::kText && items[i - 2]->text == key) return *items[i - 1];
  }
  return kNone;
}

std::string Pickled::describe() const {
  if (kind == Kind::kGlobal || kind == Kind::kCall) return "a " + in_quotes(text);
  if (kind == Kind::kInteger || kind == Kind::kOther) return "a number";
  if (kind == Kind::kText) return "a string";
  if (kind == Kind::kSequence) return "a list";
  if (kind == Kind::kDict) return "a dictionary";
  return kind == Kind::kPersistent ? "a storage" : "None";
}

Pickle::Pickle(ByteReader& bytes) : root_(Unpickler(bytes, values_).run()) {}

}  // namespace strain
