#include "trainer/io/audience.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

namespace strain {
namespace {

namespace fs = std::filesystem;

constexpr std::array kAclAttributes{"system.posix_acl_access", "system.nfs4_acl"};

// Returns who can read this one file, or pass through this one folder.
Audience own_audience(const fs::path& path) {
  struct stat status {};
  const auto is_set = [&](const char* name) { return getxattr(path.c_str(), name, nullptr, 0) > 0; };
  if (stat(path.c_str(), &status) != 0 || std::ranges::any_of(kAclAttributes, is_set)) return {};
  const bool is_folder = S_ISDIR(status.st_mode);
  // The group's permission bits apply to its members even if other users have more rights.
  if ((status.st_mode & (is_folder ? S_IXGRP : S_IRGRP)) == 0) return {};
  if ((status.st_mode & (is_folder ? S_IXOTH : S_IROTH)) == 0) return {.group = status.st_gid};
  return Audience::everyone();
}

Audience common_audience(const Audience& one, const Audience& other) {
  if (one.is_everyone) return other;
  return other.is_everyone || other.group == one.group ? one : Audience();
}

// Returns whether the file's group bits would admit only the audience. If the file has an access control
// list, they would also admit everyone on that list.
bool group_bits_suit(int descriptor, const struct stat& status, const Audience& audience) {
  const auto is_set = [&](const char* name) { return fgetxattr(descriptor, name, nullptr, 0) > 0; };
  return audience.group == status.st_gid && std::ranges::none_of(kAclAttributes, is_set);
}

}  // namespace

Audience audience_of(std::span<const fs::path> files) {
  Audience audience = Audience::everyone();
  std::set<fs::path> seen;
  for (const fs::path& file : files) {
    std::error_code error;
    fs::path path = fs::canonical(file, error);
    if (error) return {};
    for (; seen.insert(path).second; path = path.parent_path()) {
      audience = common_audience(audience, own_audience(path));
    }
    if (!audience.is_everyone && !audience.group) break;
  }
  return audience;
}

void admit_group(int descriptor, const Audience& audience) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !group_bits_suit(descriptor, status, audience)) return;
  // The umask can only be read by setting it.
  const mode_t mask = umask(S_IRWXG | S_IRWXO);
  umask(mask);
  fchmod(descriptor, (status.st_mode & S_IRWXU) | (S_IRGRP & ~mask));
}

void restrict_to(int descriptor, const Audience& audience) {
  struct stat status {};
  if (audience.is_everyone || fstat(descriptor, &status) != 0 || status.st_uid != geteuid()) return;
  const mode_t excess = S_IRWXO | (group_bits_suit(descriptor, status, audience) ? 0 : S_IRWXG);
  if ((status.st_mode & excess) != 0) fchmod(descriptor, status.st_mode & ACCESSPERMS & ~excess);
}

}  // namespace strain
