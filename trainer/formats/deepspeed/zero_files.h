// Finds the files of a checkpoint that DeepSpeed wrote.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace strain {

// Throws the error for a checkpoint whose weights are split by more than ZeRO. `kind` is "expert", for
// example.
[[noreturn]] void refuse_parallelism(const std::filesystem::path& file, const char* kind);

// Returns the name in the folder's `latest` file, such as global_step100, or nothing if there is no such
// file.
std::optional<std::string> latest_tag(const std::filesystem::path& folder);

// Describes one step's folder, using only the names of its files.
class ZeroFiles {
 public:
  // These return whether the file is a rank's model or optimizer file, and whether the folder holds any such
  // file.
  static bool is_rank_file(const std::filesystem::path& file);
  static bool has_rank_files(const std::filesystem::path& folder);

  // Throws if the file names show a kind of checkpoint that strain cannot export.
  explicit ZeroFiles(std::filesystem::path folder);

  // Stage 3 has a model file for each rank. The other stages have a single one.
  bool is_stage_3() const { return is_stage_3_; }

  // These throw if the file is missing.
  std::filesystem::path model_file(int64_t rank) const;
  std::filesystem::path optimizer_file(int64_t rank) const;

  // Throws unless the folder holds exactly the optimizer files of `ranks` ranks.
  void check_ranks(int64_t ranks) const;

 private:
  std::filesystem::path existing_file(const std::string& name, int64_t rank) const;

  std::filesystem::path folder_;
  bool is_stage_3_ = false;
  bool is_bf16_ = false;
  int64_t optimizer_files_ = 0;
};

}  // namespace strain
