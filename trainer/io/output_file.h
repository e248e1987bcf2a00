#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "runtime/error.h"
#include "trainer/io/audience.h"

namespace strain {

struct WriteError : Error {
  using Error::Error;
};

// A file that appears under its name only once it is complete and on disk. If it is destroyed before
// commit(), it leaves nothing behind. Several processes may write the same name at once, and the last to
// commit wins.
class OutputFile {
 public:
  // Only the `audience` can ever read it, and only as far as the umask allows.
  explicit OutputFile(std::filesystem::path path, const Audience& audience = Audience::everyone());
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Changes the final name to another one in the same folder. Call it before commit().
  void set_path(std::filesystem::path path) { path_ = std::move(path); }

  // Returns the temporary file that holds the bytes until commit().
  const std::filesystem::path& partial_path() const { return partial_; }

  void append(std::span<const std::byte> bytes);
  void commit();

  // Commits only if no file has the name yet. Otherwise it returns false, and commit() may still be called.
  bool commit_if_new();

 private:
  void sync_folder() const;
  [[noreturn]] void fail(int error_number) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_;
};

}  // namespace strain
