#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace strain::remote {

struct ListedFile {
  int64_t size_bytes = 0;
  std::string id;      // Git's object id, or S3's ETag
  std::string sha256;  // only for a file in Git LFS
};

// The files of a repository or prefix, by path, with / between folders.
using Listing = std::map<std::string, ListedFile>;

std::vector<std::string> paths_of(const Listing& listing);

constexpr size_t kMaxListedFiles = 200'000;

// Returns whether a path from a server is relative and cannot leave the folder that it is appended to.
bool is_plain_path(std::string_view path);

// These read and write huggingface_hub's trees/COMMIT.json. A file that is absent, damaged or of another
// version reads as an empty listing.
Listing read_listing(const std::filesystem::path& file);
std::string listing_text(const Listing& listing);

}  // namespace strain::remote
