#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "trainer/data/cache/token_format.h"
#include "trainer/io/audience.h"
#include "trainer/io/input_file.h"

namespace strain {

// Examples as they are stored. Each read is checked, and throws if the file has been damaged. The file is not
// mapped, because a mapped file that shrinks ends the process with SIGBUS. Thread-safe.
class TokenFile {
 public:
  // Throws if the file cannot be read or its layout is wrong. That takes a few reads, whatever its size.
  explicit TokenFile(const std::filesystem::path& path);

  // Reads all of it.
  bool matches_checksum() const;

  // Takes away the permissions of everyone else, if the file is this user's.
  void restrict_to(const Audience& audience) const { strain::restrict_to(file_.descriptor(), audience); }

  int64_t size() const { return footer_.examples; }
  Census census() const;
  TokenEntry entry(int64_t record) const;
  BatchShape shape(int64_t record) const;
  Example example(int64_t record) const;

  // The lines and files that the longest examples came from, by example.
  const std::map<int64_t, DataNote>& places() const { return places_; }

  const std::vector<DataNote>& notes() const { return notes_; }
  std::string fingerprint() const { return {footer_.fingerprint.begin(), footer_.fingerprint.end()}; }
  std::string serial() const { return {footer_.serial.begin(), footer_.serial.end()}; }

 private:
  void read(int64_t offset_bytes, std::span<std::byte> bytes) const;
  void require(bool is_sound) const;

  InputFile file_;
  TokenFooter footer_;
  std::vector<DataNote> notes_;
  std::map<int64_t, DataNote> places_;
};

}  // namespace strain
