#include "trainer/hub/origin.h"

#include <algorithm>
#include <cctype>

#include "trainer/hub/repository.h"
#include "trainer/hub/s3/objects.h"

namespace strain::hub {
namespace {

namespace fs = std::filesystem;

bool is_name_part(std::string_view part) {
  const auto is_word = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
  return !part.empty() && part.size() <= 96 && is_word(part.front()) && is_word(part.back()) &&
         std::ranges::all_of(part, [&](char byte) { return is_word(byte) || byte == '-' || byte == '.'; }) &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

// NAME or OWNER/NAME, by the hub's rules.
bool is_hub_name(std::string_view name) {
  const size_t slash = name.find('/');
  return is_name_part(name.substr(0, slash)) &&
         (slash == std::string_view::npos || is_name_part(name.substr(slash + 1)));
}

}  // namespace

std::optional<Origin> origin_named(const std::string& name, Kind kind) {
  if (is_s3_url(name)) return s3_origin(name, kind);
  const bool is_model = kind == Kind::kModel;
  const char* noun = is_model ? "model" : "data set";
  if (name.empty()) throw Error("the {}'s name is empty. Give a folder or a hub name.", noun);
  std::error_code error;
  const fs::file_status status = fs::status(name, error);
  if (fs::is_directory(status)) return std::nullopt;
  if (fs::exists(status)) {
    throw Error("{}: this is a file, and a {} is a folder. {}", name, noun,
                is_model ? "Name the folder that holds config.json."
                         : "Give a file as --train_file or --validation_file.");
  }
  if (!is_hub_name(name)) {
    throw Error("{}: cannot open the {}'s folder: {}. Check the path, or give a hub name such as {}.", name,
                noun, error.message(), is_model ? "google-t5/t5-small" : "abisee/cnn_dailymail");
  }
  return Origin{Cache::of_repository(is_model ? "models" : "datasets", name),
                [=] { return open_repository(name, kind); }};
}

}  // namespace strain::hub
