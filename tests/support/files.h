#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace strain::test {

std::filesystem::path source_dir();
std::filesystem::path build_dir();

// Returns the Python interpreter that has the reference implementations, such as torch and transformers.
std::string python();

// Returns the folder of public sample files that STRAIN_CORPUS names. Skips the test if there is none.
std::filesystem::path corpus_dir();

std::string contents(const std::filesystem::path& file);

// Creates a temporary folder. The destructor removes it with all its contents.
class ScratchDir {
 public:
  ScratchDir();
  ~ScratchDir();
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ / name; }

  // Makes the file and the folders above it, and returns its path.
  std::string write(std::string_view name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

}  // namespace strain::test
