#include "trainer/remote/hub/answers.h"

#include <nlohmann/json.hpp>

#include "trainer/io/json_file.h"

namespace strain::remote {

using nlohmann::json;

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

}  // namespace strain::remote
