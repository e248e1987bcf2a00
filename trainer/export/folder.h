#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain {

// A folder that receives all its files at once. They are first written to a hidden staging folder inside it.
// The destructor removes the staging folder; if the process is killed, the next export does.
class StagedFolder {
 public:
  // Creates the folder. Throws if it holds anything but hidden files, or if another process is exporting to
  // it. A killed export's staging folder is kept if it holds one of the `inputs`.
  explicit StagedFolder(std::filesystem::path folder, const std::vector<std::filesystem::path>& inputs = {});
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  const std::filesystem::path& stage() const { return stage_; }

  // Moves the staged files into the folder, and flushes the moves to disk. `last` moves last, so its presence
  // shows that the export is complete.
  void publish(const std::string& last);

 private:
  void claim(const std::vector<std::filesystem::path>& inputs);
  void check_empty() const;
  void release() noexcept;
  void check(std::error_code error) const;

  std::filesystem::path folder_;
  std::filesystem::path stage_;
  bool is_new_ = false;
  int descriptor_ = -1;
};

}  // namespace strain
