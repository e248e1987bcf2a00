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

// An open file. Every failure throws an Error that names the file and its role.
class InputFile {
 public:
  // `role` says what the file is for, such as "the DeepSpeed configuration".
  InputFile(std::filesystem::path path, std::string_view role);

  const std::filesystem::path& path() const { return path_; }
  const std::string& role() const { return role_; }

  int descriptor() const { return fileno(file_.get()); }

  // Returns 0 for a pipe.
  int64_t size_bytes() const { return size_bytes_; }

  // Returns the next `count` bytes, or fewer at the end of the file.
  std::string read(size_t count);

  // Fills `bytes` from `offset` on. It is thread-safe, and does not move the position of read().
  void read_at(int64_t offset, std::span<std::byte> bytes) const;

  // Throws if `head`, the file's first bytes, shows that it is an archive, a Git LFS pointer or another
  // format that users pass by mistake.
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

// Returns whether anything has this name. Unlike std::filesystem::exists, it is also true for a broken link
// and for a name in an unreadable folder, so that the attempt to read it reports the real cause.
bool is_present(const std::filesystem::path& path);

}  // namespace strain
