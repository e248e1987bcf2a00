#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "trainer/chat/jinja/budget.h"

namespace strain::jinja {

class Value;
class Object;
using Items = CountedVector<Value>;

// The byte offsets at which each generation block starts and ends, as pairs.
using Marks = CountedVector<size_t>;

enum class Type : uint8_t {
  kUndefined,
  kNone,
  kBoolean,
  kInteger,
  kLongInteger,  // wider than 64 bits; it can be printed and compared, but not used in arithmetic
  kFloat,
  kText,
  // These have items().
  kList,
  kTuple,
  kRange,
  kDictKeys,
  kDictValues,
  kDictItems,
  kDict,
  // These have an object().
  kNamespace,
  kFunction,
  kGenerator,
  kLoop,
};

// A Python value. Strings and containers are immutable, so copies and slices share their storage. Reading a
// value as the wrong type throws.
class Value {
 public:
  Value() = default;
  Value(std::nullptr_t) : type_(Type::kNone) {}
  Value(bool flag) : type_(Type::kBoolean), integer_(flag ? 1 : 0) {}
  Value(int number) : Value(int64_t{number}) {}
  Value(int64_t number) : type_(Type::kInteger), integer_(number) {}
  Value(double number) : type_(Type::kFloat), real_(number) {}
  Value(const char* literal) : Value(borrow(literal)) {}
  Value(CountedString text, Marks marks = {});

  // For a dict, `items` holds alternating keys and values, and the keys must be distinct.
  Value(Items items, Type type = Type::kList);

  // `held_depth` is the greatest depth() of the values that the object keeps alive.
  Value(std::shared_ptr<Object> object, Type type, int held_depth = 0);

  // `text` must outlive the value. Borrowed values have no reference count, so threads can share them.
  static Value borrow(std::string_view text);
  static Value copy(std::string_view text) { return CountedString(text); }
  static Value long_integer(std::string_view digits);

  // Returns an undefined value that remembers the missing name, for error messages.
  static Value missing(Value name);

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_integral() const { return is(Type::kInteger) || is(Type::kBoolean); }
  bool is_number() const { return type_ >= Type::kBoolean && type_ <= Type::kFloat; }
  bool is_indexed() const { return type_ >= Type::kList && type_ <= Type::kRange; }
  bool is_dict_view() const { return type_ >= Type::kDictKeys && type_ <= Type::kDictItems; }
  bool has_items() const { return type_ >= Type::kList && type_ <= Type::kDict; }
  bool has_object() const { return type_ >= Type::kNamespace; }
  bool is_true() const;
  int depth() const { return depth_; }

  int64_t integer() const;
  double real() const;                                         // accepts any number
  std::string_view digits() const { return {bytes_, size_}; }  // only for a long integer
  std::string_view text() const {
    if (!is(Type::kText)) refuse("a string");
    return {bytes_, size_};
  }
  std::span<const Value> items() const { return {items_, size_}; }
  Object& object() const { return *object_; }

  // Returns a range of a string's bytes or of a list's items, without copying them.
  Value part(size_t start, size_t count = SIZE_MAX) const;

  // The "safe" filter turns a string into Markup. Any string that is added to Markup is escaped for HTML.
  bool is_markup() const { return is_markup_; }
  Value as_markup(bool is_markup = true) const;

  // has_marks() returns whether this string is part of one that contains generation blocks. marks() returns
  // those blocks, clipped to this string.
  bool has_marks() const { return has_marks_; }
  Marks marks() const;

  // Returns the type's name for error messages, such as "a list".
  std::string_view kind() const;

  // Throws an Error which says that `wanted` was expected instead of this value.
  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  void set_depth(int held_depth);

  Type type_ = Type::kUndefined;
  bool is_markup_ = false;
  bool has_marks_ = false;
  int32_t depth_ = 0;
  union {
    int64_t integer_ = 0;
    double real_;
    const char* bytes_;
    const Value* items_;
    Object* object_;
  };
  size_t size_ = 0;
  std::shared_ptr<void> owner_;
};

// The base class of values that have their own state or behaviour, such as generators and namespaces.
class Object {
 public:
  virtual ~Object() = default;
};

// Throws an Error for a feature that Jinja or Python has and this engine lacks.
[[noreturn]] void refuse_unsupported(std::string_view what);

}  // namespace strain::jinja
