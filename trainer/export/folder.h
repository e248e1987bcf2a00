#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain {

// A folder that gets its files all at once. They are written in a hidden folder within it, which goes away
// with this object or, after a kill, with the next one.
class StagedFolder {
 public:
  // Makes the folder. Refuses one that holds anything but hidden files, or that another process is filling.
  // What a killed export left there stays if it holds one of the `inputs`.
  explicit StagedFolder(std::filesystem::path folder, const std::vector<std::filesystem::path>& inputs = {});
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  const std::filesystem::path& stage() const { return stage_; }

  // Moves what is on the stage into the folder, durably. The file that shows it to be whole is the `last`.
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
