#include "trainer/hub/hub.h"

#include <strings.h>

#include <algorithm>
#include <cctype>

#include "trainer/hub/download.h"
#include "trainer/hub/model_files.h"
#include "trainer/io/unicode.h"

namespace strain {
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

// The variable that forbids the network, or null.
const char* offline_variable() {
  for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    for (const char* yes : {"1", "on", "yes", "true"}) {
      if (strcasecmp(hub::variable({name}).c_str(), yes) == 0) return name;
    }
  }
  return nullptr;
}

ModelFolder fetch_by_name(const std::string& name, ModelParts parts, const std::string& commit,
                          const std::function<void(std::string_view)>& say) {
  const hub::ModelCache cache(name);
  const std::string cached = commit.empty() ? cache.newest_commit() : commit;
  const std::string missing = hub::gather_files(cache.snapshot(cached), parts, [&](const std::string& file) {
    return !cached.empty() && cache.has(cached, file);
  });
  const char* offline = offline_variable();
  if (missing.empty() && (!commit.empty() || offline != nullptr || !hub::can_download())) {
    return {cache.snapshot(cached), cached};
  }
  if (offline != nullptr) {
    throw Error(
        "{}: not a folder here, {} is set, and the cache ({}) lacks its {}. Check the path, or run `hf "
        "download "
        "{}` where there is a network.",
        name, offline, cache.folder().parent_path().string(), missing, name);
  }
  const auto fall_back = [&](std::string_view cause) {
    say(fmt::format("{}: using the cached copy (commit {:.7}), since {}", name, cached, cause));
    return ModelFolder{cache.snapshot(cached), cached};
  };
  try {
    const std::string fetched = hub::download(cache, parts, commit, missing.empty(), say);
    if (commit.empty()) cache.set_newest_commit(fetched);
    return {cache.snapshot(fetched), fetched};
  } catch (const hub::HubError& error) {
    if (!missing.empty()) throw;
    return fall_back(error.cause());
  } catch (const Error& error) {  // such as a site's read-only cache that is behind the hub
    if (!missing.empty()) throw;
    return fall_back(fmt::format("it could not be updated: {}", error.what()));
  }
}

}  // namespace

ModelFolder fetch_model(const std::string& name_or_path, ModelParts parts, const std::string& commit,
                        const std::function<void(std::string_view)>& say) {
  if (name_or_path.empty()) throw Error("the model's name is empty. Give a folder or a hub name.");
  std::error_code error;
  const fs::file_status status = fs::status(name_or_path, error);
  if (fs::is_directory(status)) return {name_or_path, ""};
  if (fs::exists(status)) {
    throw Error("{}: this is a file, and a model is a folder. Name the folder that holds config.json.",
                name_or_path);
  }
  if (!is_hub_name(name_or_path)) {
    throw Error("{}: cannot open the model's folder: {}. Check the path, or give a hub name such as {}.",
                name_or_path, error.message(), "google-t5/t5-small");
  }
  if (!commit.empty() && !hub::is_hash(commit, hub::kSha1Digits)) {
    throw Error("{}: {} is not a commit. Give all 40 of its digits.", name_or_path, in_quotes(commit));
  }
  return fetch_by_name(name_or_path, parts, commit, say);
}

}  // namespace strain
