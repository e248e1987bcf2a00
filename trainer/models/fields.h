#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

// A JSON object from a model's config.json or generation_config.json. Each getter returns its fallback if the
// key is absent or null, and refuses a wrong value with an error that names the file and the key. Copies
// share one object.
class Fields {
 public:
  static Fields read(const std::filesystem::path& file, std::string_view role);

  // Makes an empty object. Errors name `origin` in place of a file.
  explicit Fields(std::string origin);

  const std::string& origin() const { return origin_; }
  std::vector<std::string> keys() const;
  bool has(const std::string& key) const;
  bool has_null(const std::string& key) const;

  // Returns the value as JSON text, or "null" if there is none.
  std::string shown(const std::string& key) const;

  int64_t integer(const std::string& key, int64_t fallback, int64_t least, int64_t most) const;
  double real(const std::string& key, double fallback, double least, double most) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, const std::string& fallback) const;

  // These read lists. A single value counts as a list of one.
  std::vector<int32_t> ids(const std::string& key, int64_t vocabulary_size) const;
  std::vector<double> reals(const std::string& key, double least, double most) const;
  std::vector<std::string> texts(const std::string& key) const;

  // Returns a copy of a nested object. The fallback is JSON.
  Fields child(const std::string& key, std::string_view fallback = "{}") const;

  // Returns whether the key is absent, null or equal to this JSON.
  bool is_unset_or(const std::string& key, std::string_view json) const;

  // Throws unless is_unset_or() holds. Use it for a setting of which strain supports only one value.
  void require(const std::string& key, std::string_view json) const;

  [[noreturn]] void refuse(const std::string& key, std::string_view expected) const;

  // Parses `value` as JSON, or takes it as a string if it is not valid JSON.
  void set(const std::string& key, std::string_view value);

  void erase(const std::string& key);

  // Returns a deep copy, in which no key counts as read.
  Fields clone() const;

  // Returns whether any getter has been asked for the key.
  bool was_read(const std::string& key) const { return asked_->contains(key); }

  std::string dump() const;

 private:
  const nlohmann::json& at(const std::string& key) const;

  std::string origin_;
  std::string prefix_;  // the path of keys to this object, for messages
  std::shared_ptr<nlohmann::json> object_;
  std::shared_ptr<std::set<std::string>> asked_ = std::make_shared<std::set<std::string>>();
};

}  // namespace strain
