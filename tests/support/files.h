#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace strain::test {

std::filesystem::path source_dir();
std::filesystem::path build_dir();

// The Python that holds the oracles.
std::string python();

// The public sample files named by STRAIN_CORPUS. Skips the test where there are none.
std::filesystem::path corpus_dir();

std::string contents(const std::filesystem::path& file);

// A fresh folder, removed with all that it holds.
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
