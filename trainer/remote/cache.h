#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "trainer/io/output_file.h"
#include "trainer/remote/listing.h"

namespace strain::remote {

// The cache folder of one model or data set. It has the same layout as in huggingface_hub:
//   blobs/HASH               the contents of a file
//   snapshots/COMMIT/FILE    a link to its blob
//   .no_exist/COMMIT/FILE    a marker that the hub has no such file
//   trees/COMMIT.json        the list of all the commit's files
//   refs/REVISION            the commit of a branch or tag, such as refs/main or refs/refs/pr/1
// Every file appears atomically, so any number of jobs may share the cache. If another user has made the
// folder private, this user gets a separate one in Hugging Face's assets cache.
class Cache {
 public:
  // Returns a repository's folder in Hugging Face's hub cache. `kind` is "models" or "datasets".
  static Cache of_repository(const std::string& kind, const std::string& name);

  // Returns a folder in the assets cache, where Hugging Face keeps other programs' downloads. Files added
  // there are private.
  static Cache of_s3(const std::string& name, const std::string& folder_name);

  // Returns the folder of every s3:// source that has been cached.
  static std::vector<Cache> all_of_s3();

  const std::string& name() const { return name_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // Returns whether new files will be readable only by this user. That is always so if the folder is private.
  bool is_private() const { return is_private_; }
  void make_new_files_private() { is_private_ = true; }

  // Removes other users' permissions from the folder and its contents. Returns false if they had none, or if
  // the folder belongs to another user.
  bool make_folder_private();

  bool has(const std::string& commit, const std::string& file) const;
  bool is_known_absent(const std::string& commit, const std::string& file) const;

  // Returns "" if the cache does not know the revision.
  std::string commit_of(const std::string& revision) const;
  void set_commit_of(const std::string& revision, const std::string& commit) const;

  // Returns an empty listing if none is cached.
  Listing listing(const std::string& commit) const;
  void set_listing(const std::string& commit, const Listing& listing) const;

  // Records that the commit has no such file. That only saves later requests, so a failure to write is
  // ignored.
  void set_absent(const std::string& commit, const std::string& file) const;

  // Adds a file to a snapshot. It calls `write_blob` for the contents, unless they are cached already or
  // another job is downloading them. It calls `on_wait` before it waits for such a job.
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
