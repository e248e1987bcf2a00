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
  std::string id;      // Git's, or S3's ETag
  std::string sha256;  // of a file in LFS
};

// By path, with / between folders.
using Listing = std::map<std::string, ListedFile>;

std::vector<std::string> paths_of(const Listing& listing);

constexpr size_t kMaxListedFiles = 200'000;

// Whether a path from a server stays below the folder that it is joined to.
bool is_plain_path(std::string_view path);

// In the format of huggingface_hub's trees/COMMIT.json. A file that is absent, damaged or of another version
// reads as empty.
Listing read_listing(const std::filesystem::path& file);
std::string listing_text(const Listing& listing);

}  // namespace strain::remote
