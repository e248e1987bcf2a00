#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "trainer/hub/listing.h"

namespace strain::hub {

// The part of the cache for one model or data set, laid out as huggingface_hub does it:
//   blobs/HASH               the contents of a file
//   snapshots/COMMIT/FILE    a link to its blob
//   .no_exist/COMMIT/FILE    the hub has said that there is no such file
//   trees/COMMIT.json        the list of all its files
//   refs/main                the newest commit
// Everything appears atomically, so any number of jobs may share it.
class Cache {
 public:
  // In Hugging Face's own cache. `kind` is "models" or "datasets".
  static Cache of_repository(const std::string& kind, const std::string& name);

  // Beside it, where Hugging Face keeps other programs' downloads.
  static Cache of_asset(const std::string& name, const std::filesystem::path& subfolder);

  const std::string& name() const { return name_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  bool has(const std::string& commit, const std::string& file) const;
  bool is_known_absent(const std::string& commit, const std::string& file) const;

  // "" where there is none.
  std::string newest_commit() const;
  void set_newest_commit(const std::string& commit) const;

  // Empty where there is none.
  Listing listing(const std::string& commit) const;
  void set_listing(const std::string& commit, const Listing& listing) const;

  // This only saves later requests, so a cache that cannot be written does without it.
  void set_absent(const std::string& commit, const std::string& file) const;

  // Puts a file in a snapshot. Unless its blob is cached, or another job is about to cache it, `write_blob`
  // must create that at the given path. `on_wait` is called before waiting for another job.
  void add(const std::string& commit, const std::string& file, const std::string& hash,
           const std::function<void(const std::filesystem::path&)>& write_blob,
           const std::function<void()>& on_wait) const;

 private:
  Cache(std::string name, std::filesystem::path folder)
      : name_(std::move(name)), folder_(std::move(folder)) {}

  std::string name_;
  std::filesystem::path folder_;
};

}  // namespace strain::hub
