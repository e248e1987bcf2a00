#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/cache/token_file.h"
#include "trainer/data/cache/token_writer.h"

namespace strain {

// A folder of token files, each named by its key. Any number of jobs can share it without locks, because a
// file appears atomically. An intact file is never replaced by an equal one, since on NFS that would break
// its readers. Users can share the folder too: a user who cannot use another's file writes a second one
// beside it.
class TokenCache {
 public:
  // `is_chosen` says that the user named the folder. If not, and it is not writable, one in TMPDIR is used
  // instead.
  TokenCache(std::filesystem::path folder, bool is_chosen);

  // Makes this user's files of format 1 private, since they do not record who could read their sources.
  void restrict_old_files() const;

  // Returns the file if it exists and is intact, and otherwise null. A file whose serial is in `trusted` is
  // not verified. Any other file is considered only if `accepts_untrusted` is set.
  std::unique_ptr<TokenFile> find(const std::string& key, std::span<const std::string> trusted,
                                  bool accepts_untrusted);

  // Writes a new file and opens it. `fill` appends the examples, and returns the notes for the user.
  std::unique_ptr<TokenFile> build(const std::string& key, const Audience& audience,
                                   const std::function<std::vector<DataNote>(TokenWriter&)>& fill);

  // Returns the digest of a data file's bytes. A large file's digest is cached until the file changes.
  std::string content_digest(const std::filesystem::path& file);

  std::vector<std::string> notes;  // for the user; the caller clears those that it has shown

 private:
  std::vector<std::filesystem::path> folders() const;
  const std::filesystem::path& writable_folder();

  std::filesystem::path folder_;
  bool is_chosen_;
  std::filesystem::path writable_;
};

// Returns a string made of the file's inode, size and times, which changes whenever the file does. It is
// empty if the file cannot be found.
std::string change_stamp(const std::filesystem::path& file);

}  // namespace strain
