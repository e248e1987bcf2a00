// A DeepSpeed configuration, read by dotted path ("optimizer.params.lr"). It remembers what was asked of it,
// so that every key can be accounted for afterwards.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "runtime/error.h"
#include "trainer/config/hjson.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain::config {

// One key, whether the file has it or not. The typed readers give nothing for a key that is absent, null or
// "auto", and throw for a value of another type.
class Entry {
 public:
  Entry(std::string file, std::string path, const Value* value)
      : file_(std::move(file)), path_(std::move(path)), value_(value) {}

  const std::string& path() const { return path_; }
  const Value* value() const { return value_; }

  bool present() const { return value_ != nullptr && value_->kind != Value::Kind::kNull; }
  bool is_auto() const { return present() && ascii_lower_case(value_->text) == "auto"; }
  bool is_set() const { return present() && !is_auto(); }

  std::optional<double> number(const Range& range) const;
  std::optional<bool> boolean() const;
  std::optional<std::string> text() const;
  // The element of a list that must have `size` of them; "auto" stands for every element.
  Entry element(size_t index, size_t size) const;

  // For a present key: `ds.json, line 7: optimizer.type is Lamb`.
  std::string quote() const;
  [[noreturn]] void reject(std::string_view expected) const;
  // `flag` is as the user wrote it, with its value.
  [[noreturn]] void contradict(std::string_view flag) const;

  // The file's value or else the flag's. Where both are given they must agree.
  std::optional<double> reconcile(const Range& range, std::string_view flag,
                                  std::optional<double> given) const;

 private:
  std::string file_;
  std::string path_;
  const Value* value_;
};

class ConfigFile {
 public:
  enum class Use { kUsed, kTranslated, kNoEffect };
  struct Verdict {
    Use use = Use::kUsed;
    std::string remark;
  };

  // With no path, a configuration that sets nothing.
  explicit ConfigFile(std::string path);
  ConfigFile(const ConfigFile&) = delete;
  ConfigFile& operator=(const ConfigFile&) = delete;

  // Counts the key as used.
  Entry read(const std::string& path);
  // Reads whichever spelling the file has; having both is an error.
  Entry read(const std::string& path, const std::string& old_path);
  // Leaves the key unaccounted for.
  Entry peek(const std::string& path) const;

  // Each replaces the verdict on a key, and does nothing for an absent one.
  void translated(const Entry& entry, std::string meaning);
  void no_effect(const Entry& entry, std::string reason);

  const std::string& name() const { return name_; }
  const Value& root() const { return root_; }
  const std::set<std::string>& paths_read() const { return paths_read_; }
  const Verdict* verdict_on(const Value& value) const;

 private:
  std::string name_;
  Value root_{.kind = Value::Kind::kObject};
  std::set<std::string> paths_read_;
  std::map<const Value*, Verdict> verdicts_;
};

}  // namespace strain::config
