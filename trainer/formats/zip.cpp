#include "trainer/formats/zip.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/formats/byte_reader.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr const char* kPart = "its zip directory";
constexpr int64_t kEndBytes = 22;
constexpr int64_t kLocatorBytes = 20;
constexpr int64_t kEnd64Bytes = 56;
constexpr int64_t kLocalHeaderBytes = 30;
constexpr int64_t kMaxCommentBytes = 0xFFFF;
constexpr int64_t kSeeZip64 = 0xFFFFFFFF;

void expect(ByteReader& bytes, std::string_view signature) {
  if (bytes.text(std::ssize(signature)) != signature) {
    refuse_torch_file(bytes.file(), fmt::format("a zip header is damaged at byte {}", bytes.offset_bytes()));
  }
}

ZipEntry locate_directory(const InputFile& file) {
  const int64_t tail_bytes = std::min(file.size_bytes(), kLocatorBytes + kEndBytes + kMaxCommentBytes);
  const int64_t tail = file.size_bytes() - tail_bytes;
  const size_t found = ByteReader(file, tail, tail_bytes, kPart).text(tail_bytes).rfind("PK\5\6");
  if (found == std::string::npos) refuse_torch_file(file, "it is cut short, before its zip directory");
  ByteReader end(file, tail + static_cast<int64_t>(found) - kLocatorBytes, kLocatorBytes + kEndBytes, kPart);
  if (end.text(4) != "PK\6\7") {
    end.skip(kLocatorBytes - 4 + 12);
    const int64_t size_bytes = end.number(4);
    return {end.number(4), size_bytes};
  }
  end.skip(4);
  ByteReader end64(file, end.number(8), kEnd64Bytes, kPart);
  expect(end64, "PK\6\6");
  end64.skip(36);
  const int64_t size_bytes = end64.number(8);
  return {end64.number(8), size_bytes};
}

// The contents start after the local header's padding, whose length is not in the central directory.
ZipEntry locate_contents(const InputFile& file, int64_t header_offset, int64_t size_bytes) {
  ByteReader header(file, header_offset, kLocalHeaderBytes, "a zip entry");
  expect(header, "PK\3\4");
  header.skip(22);
  const int64_t name_bytes = header.number(2);
  const int64_t extra_bytes = header.number(2);
  const ByteReader contents(file, header.offset_bytes() + name_bytes + extra_bytes, size_bytes,
                            "a zip entry");
  return {contents.offset_bytes(), size_bytes};
}

std::pair<std::string, ZipEntry> read_entry(ByteReader& directory) {
  expect(directory, "PK\1\2");
  directory.skip(4);
  const bool is_encrypted = (directory.number(2) & 1) != 0;
  const bool is_compressed = directory.number(2) != 0;
  directory.skip(8);
  int64_t packed_bytes = directory.number(4);
  int64_t size_bytes = directory.number(4);
  const int64_t name_bytes = directory.number(2);
  const int64_t extra_bytes = directory.number(2);
  const int64_t comment_bytes = directory.number(2);
  directory.skip(8);
  int64_t header_offset = directory.number(4);
  std::string name = directory.text(name_bytes);
  if (is_encrypted || is_compressed) {
    throw Error(
        "{}: its entry {} is {}, which torch.save never does. Unpack it, or save it again with torch.",
        directory.file().path().string(), in_quotes(name), is_encrypted ? "encrypted" : "compressed");
  }
  const int64_t extra_end = directory.offset_bytes() + extra_bytes;
  while (directory.offset_bytes() + 4 <= extra_end) {
    const bool is_zip64 = directory.number(2) == 1;
    const int64_t field_bytes = directory.number(2);
    const int64_t field_end = directory.offset_bytes() + field_bytes;
    for (int64_t* value : {&size_bytes, &packed_bytes, &header_offset}) {
      if (is_zip64 && *value == kSeeZip64) *value = directory.number(8);
    }
    directory.skip(field_end - directory.offset_bytes());
  }
  directory.skip(extra_end - directory.offset_bytes() + comment_bytes);
  return {std::move(name), locate_contents(directory.file(), header_offset, size_bytes)};
}

}  // namespace

std::map<std::string, ZipEntry> read_zip_directory(const InputFile& file) {
  const auto [offset_bytes, size_bytes] = locate_directory(file);
  if (size_bytes > kMaxTextBytes)
    refuse_torch_file(file, fmt::format("{} claims {} bytes", kPart, size_bytes));
  std::map<std::string, ZipEntry> entries;
  for (ByteReader directory(file, offset_bytes, size_bytes, kPart); !directory.at_end();) {
    entries.insert(read_entry(directory));
  }
  return entries;
}

}  // namespace strain
