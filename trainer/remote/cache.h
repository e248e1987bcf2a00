#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "trainer/io/output_file.h"
#include "trainer/remote/listing.h"

namespace strain::remote {

// The part of the cache for one model or data set, laid out as huggingface_hub does it:
//   blobs/HASH               the contents of a file
//   snapshots/COMMIT/FILE    a link to its blob
//   .no_exist/COMMIT/FILE    the hub has said that there is no such file
//   trees/COMMIT.json        the list of all its files
//   refs/REVISION            the commit of a branch or tag, such as refs/main or refs/refs/pr/1
// Everything appears atomically, so any number of jobs may share it. Where another user has closed the
// folder, this user gets one of their own among the assets.
class Cache {
 public:
  // In Hugging Face's own cache. `kind` is "models" or "datasets".
  static Cache of_repository(const std::string& kind, const std::string& name);

  // Beside it, where Hugging Face keeps other programs' downloads. What is added there is private.
  static Cache of_s3(const std::string& name, const std::string& folder_name);

  // One for every s3:// source that has been cached.
  static std::vector<Cache> all_of_s3();

  const std::string& name() const { return name_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // Whether only this user can read what is added from now on. That holds wherever the folder is closed.
  bool is_private() const { return is_private_; }
  void make_new_files_private() { is_private_ = true; }

  // Takes all rights to the folder and its contents from other users. False if they had none, or if the
  // folder is not this user's.
  bool make_folder_private();

  bool has(const std::string& commit, const std::string& file) const;
  bool is_known_absent(const std::string& commit, const std::string& file) const;

  // "" where there is none.
  std::string commit_of(const std::string& revision) const;
  void set_commit_of(const std::string& revision, const std::string& commit) const;

  // Empty where there is none.
  Listing listing(const std::string& commit) const;
  void set_listing(const std::string& commit, const Listing& listing) const;

  // This only saves later requests, so a cache that cannot be written does without it.
  void set_absent(const std::string& commit, const std::string& file) const;

  // Puts a file in a snapshot. Unless its blob is cached, or another job is about to cache it, `write_blob`
  // must fill that. `on_wait` is called before waiting for another job.
  void add(const std::string& commit, const std::string& file, const std::string& hash,
           const std::function<void(OutputFile&)>& write_blob, const std::function<void()>& on_wait) const;

 private:
  Cache(std::string name, const std::filesystem::path& folder);

  std::filesystem::path lock_folder() const;
  void make_parent(const std::filesystem::path& file) const;
  void write(const std::filesystem::path& file, const std::function<void(OutputFile&)>& fill) const;

  std::string name_;
  std::filesystem::path folder_;
  bool is_private_ = false;
};

}  // namespace strain::remote
