#include "trainer/remote/listing.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "trainer/io/json_file.h"

namespace strain::hub {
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

bool add_tree_page(std::string_view text, Listing& listing) try {
  const json page = parse_json(text);
  if (!page.is_array()) return false;
  for (const json& entry : page) {
    if (entry.at("type") != "file") continue;
    const bool is_large = entry.contains("lfs") && entry["lfs"].is_object();
    listing[entry.at("path")] = {entry.value("size", int64_t{0}), entry.value("oid", ""),
                                 is_large ? entry["lfs"].value("oid", "") : ""};
  }
  return true;
} catch (const json::exception&) {
  return false;
}

std::string described_commit(std::string_view text) try {
  return parse_json(text).at("sha");
} catch (const json::exception&) {
  return "";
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

}  // namespace strain::hub
