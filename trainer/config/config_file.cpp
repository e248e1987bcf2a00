#include "trainer/config/config_file.h"

#include <filesystem>

#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

constexpr uintmax_t kLargestFileBytes = 1 << 20;

std::string show(const Value& value) {
  if (value.kind == Value::Kind::kObject) return "an object";
  if (value.kind == Value::Kind::kList) return fmt::format("a list of {}", value.children.size());
  if (value.kind == Value::Kind::kNull) return "null";
  const bool literal = to_number(value.text) || value.text == "true" || value.text == "false";
  return literal ? excerpt(value.text) : fmt::format("\"{}\"", excerpt(value.text));
}

}  // namespace

std::optional<double> Entry::number(const Range& range) const {
  if (!is_set()) return std::nullopt;
  if (const auto number = to_number(value_->text, range)) return number;
  reject(range.description);
}

std::optional<bool> Entry::boolean() const {
  if (!is_set()) return std::nullopt;
  if (const auto boolean = to_boolean(value_->text)) return boolean;
  reject("true or false");
}

std::optional<std::string> Entry::text() const {
  if (!is_set()) return std::nullopt;
  if (value_->kind != Value::Kind::kScalar) reject("a string");
  return std::string(trimmed(value_->text));
}

Entry Entry::element(size_t index, size_t size) const {
  if (!is_set()) return *this;
  if (value_->kind != Value::Kind::kList || value_->children.size() != size) {
    reject(fmt::format("a list of {} numbers", size));
  }
  return {file_, fmt::format("{}[{}]", path_, index), &value_->children[index]};
}

std::string Entry::quote() const {
  return fmt::format("{}, line {}: {} is {}", file_, value_->line, path_, show(*value_));
}

void Entry::reject(std::string_view expected) const {
  const bool swallowed = value_->text.ends_with(',');
  throw Error(
      "{}. Make it {}.{}", quote(), expected,
      swallowed ? " Text without quotes runs to the end of its line; is this an unfilled template?" : "");
}

void Entry::contradict(std::string_view flag) const {
  throw Error("{}, but the command line has {}. Drop the flag, or change the file to agree with it.", quote(),
              flag);
}

std::optional<double> Entry::reconcile(const Range& range, std::string_view flag,
                                       std::optional<double> given) const {
  const auto own = number(range);
  if (own && given && *own != *given) contradict(fmt::format("{} {}", flag, *given));
  return own ? own : given;
}

ConfigFile::ConfigFile(std::string path) : name_(std::move(path)) {
  if (name_.empty()) return;
  std::error_code no_size;
  const uintmax_t bytes = std::filesystem::file_size(name_, no_size);
  if (!no_size && bytes > kLargestFileBytes) {
    throw Error("{}: it has {} bytes, and a DeepSpeed configuration may have 1 MiB. Check the path.", name_,
                bytes);
  }
  root_ = parse_hjson(read_text(name_, "the DeepSpeed configuration"), name_);
}

Entry ConfigFile::peek(const std::string& path) const {
  Entry entry(name_, "", &root_);
  for (const std::string& key : split(path, '.')) {
    // A section that was read as a plain value, like "zero_optimization": true, has no keys.
    if (!entry.is_set() || verdicts_.contains(entry.value())) return {name_, path, nullptr};
    if (entry.value()->kind != Value::Kind::kObject)
      entry.reject(fmt::format("an object: {{\"{}\": ...}}", key));
    entry = {name_, entry.path().empty() ? key : entry.path() + '.' + key, entry.value()->child(key)};
  }
  return entry;
}

Entry ConfigFile::read(const std::string& path) {
  paths_read_.insert(path);
  Entry entry = peek(path);
  if (entry.value() != nullptr) verdicts_.try_emplace(entry.value());
  return entry;
}

Entry ConfigFile::read(const std::string& path, const std::string& old_path) {
  Entry entry = read(path);
  Entry old = read(old_path);
  if (!old.present()) return entry;
  if (entry.present()) {
    throw Error("{}, and line {} sets {}, which replaces it. Remove one of the two.", old.quote(),
                entry.value()->line, path);
  }
  translated(old, "read as " + path);
  return old;
}

void ConfigFile::translated(const Entry& entry, std::string meaning) {
  if (entry.present()) verdicts_[entry.value()] = {Use::kTranslated, std::move(meaning)};
}

void ConfigFile::no_effect(const Entry& entry, std::string reason) {
  if (entry.present()) verdicts_[entry.value()] = {Use::kNoEffect, std::move(reason)};
}

const ConfigFile::Verdict* ConfigFile::verdict_on(const Value& value) const {
  const auto found = verdicts_.find(&value);
  return found == verdicts_.end() ? nullptr : &found->second;
}

}  // namespace strain::config
