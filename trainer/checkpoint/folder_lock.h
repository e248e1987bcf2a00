#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>

namespace strain {

// Keeps two jobs from writing to one folder. It needs neither flock() nor synchronized clocks, which clusters
// often lack. The holder keeps a lock file of its own in the folder, and rewrites it as a heartbeat. Another
// job's lock file is stale once its process is known to have ended, or once it has not changed for
// `stale_after`.
class FolderLock {
 public:
  // Takes the lock. Throws if a running job holds it. Calls `note` if it has to wait for a lock to go stale.
  FolderLock(const std::filesystem::path& folder, const std::function<void(const std::string&)>& note,
             std::chrono::milliseconds stale_after = std::chrono::seconds(30));
  ~FolderLock();

  // Returns the lock file, whose name is kPrefix followed by 16 random hexadecimal digits.
  const std::filesystem::path& file() const { return file_; }

  // Returns those 16 digits, which identify this job.
  std::string token() const { return file_.filename().string().substr(kPrefix.size()); }

  // Throws if another job has taken the lock, which can happen while this job is suspended. It is
  // thread-safe.
  void check() const;

  static constexpr std::string_view kPrefix = ".strain-guard-";

 private:
  std::filesystem::path file_;
  std::jthread heartbeat_;
};

}  // namespace strain
