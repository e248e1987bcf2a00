#include "trainer/models/fields.h"

#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/io/json_file.h"

namespace strain {
namespace {

using Json = nlohmann::json;

// The deepest nesting that set() accepts. With the enclosing object, that is as deep as a file may be.
constexpr int kMostLevels = 99;

bool within(const Json& value, double least, double most) {
  return value.is_number() && value.get<double>() >= least && value.get<double>() <= most;
}

bool whole_within(const Json& value, int64_t least, int64_t most) {
  return value.is_number_integer() && within(value, static_cast<double>(least), static_cast<double>(most));
}

std::string text_of(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

Fields Fields::read(const std::filesystem::path& file, std::string_view role) {
  Fields fields(file.string());
  *fields.object_ = read_json_object(file, role);
  return fields;
}

Fields::Fields(std::string origin)
    : origin_(std::move(origin)), object_(std::make_shared<Json>(Json::object())) {}

std::vector<std::string> Fields::keys() const {
  std::vector<std::string> all;
  for (const auto& item : object_->items()) all.push_back(item.key());
  return all;
}

bool Fields::has(const std::string& key) const { return !at(key).is_null(); }
bool Fields::has_null(const std::string& key) const { return object_->contains(key) && !has(key); }
std::string Fields::shown(const std::string& key) const { return text_of(at(key)); }

int64_t Fields::integer(const std::string& key, int64_t fallback, int64_t least, int64_t most) const {
  const Json value = has(key) ? at(key) : Json(fallback);
  if (!whole_within(value, least, most))
    refuse(key, fmt::format("a whole number from {} to {}", least, most));
  return value.get<int64_t>();
}

double Fields::real(const std::string& key, double fallback, double least, double most) const {
  const Json value = has(key) ? at(key) : Json(fallback);
  if (!within(value, least, most)) refuse(key, fmt::format("a number from {} to {}", least, most));
  return value.get<double>();
}

bool Fields::flag(const std::string& key, bool fallback) const {
  if (has(key) && !at(key).is_boolean()) refuse(key, "true or false");
  return has(key) ? at(key).get<bool>() : fallback;
}

std::string Fields::text(const std::string& key, const std::string& fallback) const {
  if (has(key) && !at(key).is_string()) refuse(key, "a string");
  return has(key) ? at(key).get<std::string>() : fallback;
}

// Null iterates as an empty list, and a lone value as a list of one.
std::vector<int32_t> Fields::ids(const std::string& key, int64_t vocabulary_size) const {
  std::vector<int32_t> all;
  for (const Json& id : at(key)) {
    if (!whole_within(id, 0, vocabulary_size - 1))
      refuse(key, fmt::format("made of ids below {}", vocabulary_size));
    all.push_back(id.get<int32_t>());
  }
  return all;
}

std::vector<double> Fields::reals(const std::string& key, double least, double most) const {
  std::vector<double> all;
  for (const Json& item : at(key)) {
    if (!within(item, least, most)) refuse(key, fmt::format("a list of numbers from {} to {}", least, most));
    all.push_back(item.get<double>());
  }
  return all;
}

std::vector<std::string> Fields::texts(const std::string& key) const {
  std::vector<std::string> all;
  for (const Json& item : at(key)) {
    if (!item.is_string()) refuse(key, "a list of strings");
    all.push_back(item.get<std::string>());
  }
  return all;
}

Fields Fields::child(const std::string& key, std::string_view fallback) const {
  if (has(key) && !at(key).is_object()) refuse(key, "an object");
  Fields inner(origin_);
  inner.prefix_ = prefix_ + key + '.';
  *inner.object_ = has(key) ? at(key) : Json::parse(fallback);
  return inner;
}

bool Fields::is_unset_or(const std::string& key, std::string_view json) const {
  return !has(key) || at(key) == Json::parse(json);
}

void Fields::require(const std::string& key, std::string_view json) const {
  if (is_unset_or(key, json)) return;
  throw Error(
      "{}: \"{}{}\" is {:.200}, and strain implements only {}. Train this model with its own Python under "
      "srun --deepspeed.",
      origin_, prefix_, key, shown(key), json);
}

void Fields::refuse(const std::string& key, std::string_view expected) const {
  throw Error("{}: \"{}{}\" is {:.200}; it must be {}. Correct it.", origin_, prefix_, key,
              object_->contains(key) ? shown(key) : "missing", expected);
}

void Fields::set(const std::string& key, std::string_view value) {
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*part*/) {
    if (depth < kMostLevels) return true;
    throw Error("{}: the value given for \"{:.200}\" nests too deeply. Flatten it.", origin_, key);
  };
  const Json parsed = Json::parse(value, limit_depth, /*allow_exceptions=*/false);
  (*object_)[key] = parsed.is_discarded() ? Json(value) : parsed;
}

void Fields::erase(const std::string& key) { object_->erase(key); }

Fields Fields::clone() const {
  Fields copy(origin_);
  copy.prefix_ = prefix_;
  *copy.object_ = *object_;
  return copy;
}

std::string Fields::dump() const { return text_of(*object_, 2) + '\n'; }

const Json& Fields::at(const std::string& key) const {
  static const Json absent;
  asked_->insert(key);
  const auto found = object_->find(key);
  return found == object_->end() ? absent : *found;
}

}  // namespace strain
