#include "trainer/config/config_file.h"

#include <filesystem>

#include "trainer/config/mistakes.h"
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
  return literal ? excerpt(value.text) : in_quotes(value.text);
}

}  // namespace

bool Entry::has_mistake() const { return file_->has_mistake(value_); }

std::optional<double> Entry::number(const Range& range) const {
  if (!is_set()) return std::nullopt;
  if (const auto number = to_number(value_->text, range)) return number;
  reject(range.description);
  return std::nullopt;
}

std::optional<bool> Entry::boolean() const {
  if (!is_set()) return std::nullopt;
  if (const auto boolean = to_boolean(value_->text)) return boolean;
  reject("true or false");
  return std::nullopt;
}

std::optional<std::string> Entry::text() const {
  if (!is_set()) return std::nullopt;
  if (value_->kind == Value::Kind::kScalar) return std::string(trimmed(value_->text));
  reject("a string");
  return std::nullopt;
}

Entry Entry::element(size_t index, size_t size) const {
  if (!is_set()) return *this;
  if (value_->kind != Value::Kind::kList || value_->children.size() != size) {
    reject(fmt::format("a list of {} numbers", size));
    return {*file_, path_, nullptr};
  }
  return {*file_, fmt::format("{}[{}]", path_, index), &value_->children[index]};
}

std::string Entry::quote() const {
  return fmt::format("{}, line {}: {} is {}", file_->name(), value_->line, path_, show(*value_));
}

void Entry::complain(std::string_view rest) const { file_->add_mistake(value_, quote().append(rest)); }

void Entry::reject(std::string_view expected) const {
  if (has_mistake()) return;
  const char* hint = value_->text.ends_with(',')
                         ? " Text without quotes runs to the end of its line; is this an unfilled template?"
                         : "";
  complain(fmt::format(". Make it {}.{}", expected, hint));
}

void Entry::contradict(std::string_view flag) const {
  complain(fmt::format(", but the command line has {}. Drop the flag, or change the file to agree with it.",
                       flag));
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
    throw Error("{}: it has {} bytes, but a DeepSpeed configuration may have at most 1 MiB. Check the path.",
                name_, bytes);
  }
  root_ = parse_hjson(read_text(name_, "the DeepSpeed configuration"), name_);
}

Entry ConfigFile::peek(const std::string& path) {
  Entry entry(*this, "", &root_);
  for (const std::string& key : split(path, '.')) {
    // A section that was read as a plain value, like "zero_optimization": true, has no keys.
    if (!entry.is_set() || uses_.contains(entry.value())) return {*this, path, nullptr};
    if (entry.value()->kind != Value::Kind::kObject) {
      entry.reject(fmt::format("an object: {{\"{}\": ...}}", key));
      return {*this, path, nullptr};
    }
    entry = {*this, entry.path().empty() ? key : entry.path() + '.' + key, entry.value()->child(key)};
  }
  return entry;
}

Entry ConfigFile::read(const std::string& path) {
  paths_read_.insert(path);
  Entry entry = peek(path);
  if (entry.value() != nullptr) uses_.try_emplace(entry.value());
  return entry;
}

Entry ConfigFile::read(const std::string& path, const std::string& old_path) {
  Entry entry = read(path);
  Entry old = read(old_path);
  if (!old.present()) return entry;
  if (entry.present()) {
    old.complain(fmt::format(", and line {} sets {}, which replaces it. Remove one of the two.",
                             entry.value()->line, path));
    return entry;
  }
  mark_translated(old, "read as " + path);
  return old;
}

void ConfigFile::mark_translated(const Entry& entry, std::string meaning) {
  if (entry.present()) uses_[entry.value()] = {Use::kTranslated, std::move(meaning)};
}

void ConfigFile::mark_no_effect(const Entry& entry, std::string reason) {
  if (entry.present()) uses_[entry.value()] = {Use::kNoEffect, std::move(reason)};
}

void ConfigFile::add_mistake(const Value* key, std::string message) {
  if (key != nullptr) faulty_keys_.insert(key);
  mistakes_.emplace(key != nullptr ? key->line : 0, std::move(message));
}

void ConfigFile::throw_if_mistakes() const {
  Mistakes mistakes;
  for (const auto& [line, message] : mistakes_) mistakes.add(message);
  mistakes.throw_if_any();
}

const ConfigFile::KeyUse* ConfigFile::use_of(const Value& value) const {
  const auto found = uses_.find(&value);
  return found == uses_.end() ? nullptr : &found->second;
}

}  // namespace strain::config
