#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace strain {

// A file open for reading. Every failure is an Error that names the file and its role.
class InputFile {
 public:
  // `role` says what the file is for: "the DeepSpeed configuration".
  InputFile(std::filesystem::path path, std::string_view role);

  const std::filesystem::path& path() const { return path_; }
  const std::string& role() const { return role_; }

  int descriptor() const { return fileno(file_.get()); }

  // 0 for a pipe.
  int64_t size_bytes() const { return size_bytes_; }

  // The next bytes, fewer than `count` only at the end of the file.
  std::string read(size_t count);

  // Thread-safe, and independent of read().
  void read_at(int64_t offset, std::span<std::byte> bytes) const;

  // Throws where `head`, the file's first bytes, shows it to be an archive, a Git LFS pointer or the like.
  void refuse_foreign_format(std::string_view head) const;

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  [[noreturn]] void fail(int error_number) const;

  std::filesystem::path path_;
  std::string role_;
  std::unique_ptr<std::FILE, Close> file_;
  int64_t size_bytes_ = 0;
};

// Whether anything has this name. Unlike std::filesystem::exists, it counts a broken link and a name in a
// closed folder, so that the attempt to read them reports the real cause.
bool is_present(const std::filesystem::path& path);

}  // namespace strain
