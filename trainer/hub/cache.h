#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace strain::hub {

// The value of the first of these environment variables that is not empty, or "".
std::string variable(std::initializer_list<const char*> names);

// HF_HOME, or its default.
std::filesystem::path home_folder();

// Whether the text is that many lower-case hexadecimal digits. A name from the hub goes into a path only if
// so.
bool is_hash(std::string_view text, size_t digits);

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

// One model's part of the cache, laid out as huggingface_hub does it:
//   blobs/HASH               the contents of a file
//   snapshots/COMMIT/FILE    a link to its blob
//   .no_exist/COMMIT/FILE    the hub has said that there is no such file
//   refs/main                the newest commit
// Everything appears atomically, so any number of jobs may share it.
class ModelCache {
 public:
  explicit ModelCache(const std::string& name);

  const std::string& name() const { return name_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  bool has(const std::string& commit, const std::string& file) const;
  bool is_known_absent(const std::string& commit, const std::string& file) const;

  // "" where there is none.
  std::string newest_commit() const;
  void set_newest_commit(const std::string& commit) const;

  // This only saves later requests, so a cache that cannot be written does without it.
  void set_absent(const std::string& commit, const std::string& file) const;

  // Puts a file in a snapshot. Unless its blob is cached, or another job is about to cache it, `write_blob`
  // must create that at the given path. `on_wait` is called before waiting for another job.
  void add(const std::string& commit, const std::string& file, const std::string& hash,
           const std::function<void(const std::filesystem::path&)>& write_blob,
           const std::function<void()>& on_wait) const;

 private:
  std::string name_;
  std::filesystem::path folder_;
};

}  // namespace strain::hub
