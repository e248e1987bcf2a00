// A DeepSpeed configuration, whose keys are read by dotted path, such as "optimizer.params.lr". It remembers
// which keys were read, so that the rest can be reported. It also collects the mistakes in its values, so
// that one error can list them all.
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

class ConfigFile;

// One key, which the file may or may not have. number(), boolean() and text() return nothing if the key is
// absent, null or "auto". They also return nothing for a bad value, which they record as a mistake.
class Entry {
 public:
  Entry(ConfigFile& file, std::string path, const Value* value)
      : file_(&file), path_(std::move(path)), value_(value) {}

  const std::string& path() const { return path_; }
  const Value* value() const { return value_; }

  bool present() const { return value_ != nullptr && value_->kind != Value::Kind::kNull; }
  bool is_auto() const { return present() && ascii_lower_case(value_->text) == "auto"; }
  bool is_set() const { return present() && !is_auto(); }

  // Returns whether a mistake was recorded for this key. A check that depends on the key must then be
  // skipped.
  bool has_mistake() const;

  std::optional<double> number(const Range& range) const;
  std::optional<bool> boolean() const;
  std::optional<std::string> text() const;
  // Returns an element of a list that must have `size` elements. If the list is "auto", so is each element.
  Entry element(size_t index, size_t size) const;

  // Returns the file's value, or else the flag's. It is a mistake if both are given and they differ.
  std::optional<double> reconcile(const Range& range, std::string_view flag,
                                  std::optional<double> given) const;

  // Returns text such as `ds.json, line 7: optimizer.type is "Lamb"`. The key must be present.
  std::string quote() const;

  // These three record a mistake, and return. The message is quote(), followed by `rest`.
  void complain(std::string_view rest) const;
  // `expected` completes the sentence "Make it ...". A key is rejected only once.
  void reject(std::string_view expected) const;
  // `flag` includes its value, as in "--learning_rate 0.1".
  void contradict(std::string_view flag) const;

 private:
  ConfigFile* file_;
  std::string path_;
  const Value* value_;
};

class ConfigFile {
 public:
  enum class Use { kUsed, kTranslated, kNoEffect };
  struct KeyUse {
    Use use = Use::kUsed;
    std::string remark;
  };

  // An empty path gives a configuration that sets nothing. Throws if the file cannot be read or parsed.
  explicit ConfigFile(std::string path);
  ConfigFile(const ConfigFile&) = delete;
  ConfigFile& operator=(const ConfigFile&) = delete;

  // Returns the key, and marks it as used.
  Entry read(const std::string& path);
  // Reads whichever of the two names the file has. Having both is a mistake.
  Entry read(const std::string& path, const std::string& old_path);
  // Returns the key without marking it.
  Entry peek(const std::string& path);

  // These change how a key is reported. They do nothing if the key is absent.
  void mark_translated(const Entry& entry, std::string meaning);
  void mark_no_effect(const Entry& entry, std::string reason);

  // `key` is the key at fault, or null if there is no single one.
  void add_mistake(const Value* key, std::string message);
  bool has_mistake(const Value* key) const { return faulty_keys_.contains(key); }
  // Throws one Error with all recorded mistakes, in the order of their lines.
  void throw_if_mistakes() const;

  const std::string& name() const { return name_; }
  const Value& root() const { return root_; }
  const std::set<std::string>& paths_read() const { return paths_read_; }
  // Returns null if the key was neither read nor marked.
  const KeyUse* use_of(const Value& value) const;

 private:
  std::string name_;
  Value root_{.kind = Value::Kind::kObject};
  std::set<std::string> paths_read_;
  std::map<const Value*, KeyUse> uses_;
  std::set<const Value*> faulty_keys_;
  std::multimap<int, std::string> mistakes_;  // by line
};

}  // namespace strain::config
