#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace strain::hub {

struct ListedFile {
  int64_t size_bytes = 0;
  std::string id;      // Git's, or S3's ETag
  std::string sha256;  // of a file in LFS
};

// By path, with / between folders.
using Listing = std::map<std::string, ListedFile>;

std::vector<std::string> paths_of(const Listing& listing);

constexpr size_t kMostListedFiles = 200'000;

// Whether a path from a server stays below the folder that it is joined to.
bool is_plain_path(std::string_view path);

// Adds the files of one page of the hub's tree. False if the text is no such page.
bool add_tree_page(std::string_view text, Listing& listing);

// The "sha" of the hub's description of a repository, or "".
std::string described_commit(std::string_view text);

// In the format of huggingface_hub's trees/COMMIT.json. A file that is absent, damaged or of another version
// reads as empty.
Listing read_listing(const std::filesystem::path& file);
std::string listing_text(const Listing& listing);

}  // namespace strain::hub
