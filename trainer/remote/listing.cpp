#include "trainer/remote/listing.h"

#include <fstream>
#include <nlohmann/json.hpp>

namespace strain::remote {
namespace {

using nlohmann::json;

constexpr int kFormat = 1;

}  // namespace

std::vector<std::string> paths_of(const Listing& listing) {
  std::vector<std::string> paths;
  paths.reserve(listing.size());
  for (const auto& [path, file] : listing) paths.push_back(path);
  return paths;
}

bool is_plain_path(std::string_view path) {
  const std::string padded = '/' + std::string(path) + '/';
  return path.find('\0') == std::string_view::npos && padded.find("//") == std::string::npos &&
         padded.find("/./") == std::string::npos && padded.find("/../") == std::string::npos;
}

Listing read_listing(const std::filesystem::path& file) try {
  const json tree = json::parse(std::ifstream(file));
  Listing listing;
  if (tree.at("format_version") != kFormat) return listing;
  for (const auto& [path, entry] : tree.at("files").items()) {
    listing[path] = {entry.at("size"), entry.at("blob_id"), entry.value("lfs_sha256", "")};
  }
  return listing;
} catch (const json::exception&) {
  return {};
}

std::string listing_text(const Listing& listing) {
  json files = json::object();
  for (const auto& [path, listed] : listing) {
    json& entry = files[path] = {{"size", listed.size_bytes}, {"blob_id", listed.id}};
    if (!listed.sha256.empty())
      entry.update({{"lfs_sha256", listed.sha256}, {"lfs_size", listed.size_bytes}});
  }
  const json tree{{"format_version", kFormat}, {"files", std::move(files)}};
  return tree.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace strain::remote
