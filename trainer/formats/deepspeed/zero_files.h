// The files of a checkpoint that DeepSpeed wrote.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace strain {

// For a checkpoint whose weights are split by more than ZeRO. `kind` is "expert", for example.
[[noreturn]] void refuse_parallelism(const std::filesystem::path& file, const char* kind);

// The name in the folder's `latest` file, such as global_step100, if it has one.
std::optional<std::string> latest_tag(const std::filesystem::path& folder);

// One step's folder, as its listing shows it.
class ZeroFiles {
 public:
  // Whether the file is a rank's, and whether the folder holds any such.
  static bool is_one(const std::filesystem::path& file);
  static bool are_in(const std::filesystem::path& folder);

  // Refuses the kinds of checkpoint that, by their files' names, cannot be exported.
  explicit ZeroFiles(std::filesystem::path folder);

  // Stage 3 has a model file for each rank. The others have one in all.
  bool is_stage_3() const { return is_stage_3_; }

  // These throw where the file is missing.
  std::filesystem::path model_file(int64_t rank) const;
  std::filesystem::path optimizer_file(int64_t rank) const;

  // Throws unless the optimizer files are just those of `ranks` ranks.
  void check_ranks(int64_t ranks) const;

 private:
  std::filesystem::path existing_file(const std::string& name, int64_t rank) const;

  std::filesystem::path folder_;
  bool is_stage_3_ = false;
  bool is_bf16_ = false;
  int64_t optimizer_files_ = 0;
};

}  // namespace strain
