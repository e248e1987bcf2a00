#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "trainer/data/cache/token_format.h"
#include "trainer/io/audience.h"
#include "trainer/io/input_file.h"

namespace strain {

// Reads the examples in a token file. Every read is verified, and throws if the file is damaged. The file is
// not memory-mapped, because a mapped file that shrinks kills the process with SIGBUS. It is thread-safe.
class TokenFile {
 public:
  // Throws if the file cannot be read or its layout is wrong. It takes only a few reads, whatever the file's
  // size.
  explicit TokenFile(const std::filesystem::path& path);

  // Reads the whole file to verify it.
  bool matches_checksum() const;

  // Removes the permissions of everyone outside `audience`, if this user owns the file.
  void restrict_to(const Audience& audience) const { strain::restrict_to(file_.descriptor(), audience); }

  int64_t size() const { return footer_.examples; }
  LengthStats length_stats() const;
  TokenEntry entry(int64_t record) const;
  BatchShape shape(int64_t record) const;
  Example example(int64_t record) const;

  // Maps the index of each of the longest examples to the file and line that it came from.
  const std::map<int64_t, DataNote>& places() const { return places_; }

  const std::vector<DataNote>& notes() const { return notes_; }
  std::string fingerprint() const { return {footer_.fingerprint.begin(), footer_.fingerprint.end()}; }
  std::string serial() const { return {footer_.serial.begin(), footer_.serial.end()}; }

 private:
  void read(int64_t offset_bytes, std::span<std::byte> bytes) const;
  void require(bool is_intact) const;

  InputFile file_;
  TokenFooter footer_;
  std::vector<DataNote> notes_;
  std::map<int64_t, DataNote> places_;
};

}  // namespace strain
