#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "trainer/data/cache/token_format.h"
#include "trainer/io/output_file.h"

namespace strain {

// Writes a token file in constant memory.
class TokenWriter {
 public:
  TokenWriter(const std::filesystem::path& path, const Audience& audience);

  int64_t size() const { return footer_.examples; }

  // `place` gives the file and line that the example came from, if known. Only those of the longest examples
  // are stored.
  void append(const Example& example, int64_t label_candidates, const DataNote& place = {});

  // Writes the index, the notes and the footer. Returns the complete file, which the caller must commit.
  OutputFile& finish(std::span<const DataNote> notes);

 private:
  struct LongExample {
    int64_t index;
    Extent extent;
    DataNote place;
  };

  void keep_if_longest(Extent extent, const DataNote& place);
  void put(std::span<const std::byte> bytes);
  void flush();

  OutputFile file_;
  OutputFile entries_;  // a temporary file that holds the index until all tokens are written
  std::vector<std::byte> pending_;
  std::vector<TokenEntry> pending_entries_;
  std::vector<LongExample> longest_;
  Digest checksum_;
  Digest fingerprint_;
  int64_t size_bytes_ = 0;
  TokenFooter footer_;
};

}  // namespace strain
