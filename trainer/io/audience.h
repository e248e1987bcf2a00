// These functions keep a derived file, such as a token cache, from being more widely readable than the files
// that it was made from.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <span>

namespace strain {

// Says who may read a file besides its owner. By default nobody may.
struct Audience {
  bool is_everyone = false;
  std::optional<gid_t> group;  // the one group that may read it, unless everyone may

  static Audience everyone() { return {true}; }
};

// Returns who can certainly read all of `files`, judging by the modes and groups of the files and of the
// folders above them. An access control list can shut anyone out, so the result is nobody if any of them has
// one.
Audience audience_of(std::span<const std::filesystem::path> files);

// Lets the audience's group read a file that only its owner can read so far, provided that the file belongs
// to that group and the umask allows it. It never changes the file's group, since that could move the file
// into another quota.
void admit_group(int descriptor, const Audience& audience);

// Removes the permissions of everyone outside the audience. It leaves another user's file unchanged.
void restrict_to(int descriptor, const Audience& audience);

}  // namespace strain
