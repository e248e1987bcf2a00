#include "trainer/io/file.h"

#include "posix/environment.h"
#include "runtime/error.h"
#include "trainer/io/output_file.h"
#include "trainer/io/text_reader.h"

namespace strain {
namespace {

void check_size(const std::filesystem::path& file, std::string_view role, int64_t bytes) {
  if (bytes > kMaxTextBytes) {
    throw Error("{}: cannot read {}: the file is larger than {} MiB. Check that it is the right one.",
                file.string(), role, kMaxTextBytes >> 20);
  }
}

}  // namespace

std::string read_text(const std::filesystem::path& file, std::string_view role) {
  TextReader reader(file, role);
  std::error_code unknown;  // a pipe has no size
  if (const auto bytes = file_size(file, unknown); !unknown)
    check_size(file, role, static_cast<int64_t>(bytes));
  std::string text;
  while (!reader.at_end()) {
    const std::string_view chunk = reader.ahead(1);
    text += chunk;
    reader.skip(chunk.size());
    check_size(file, role, std::ssize(text));
  }
  return text;
}

std::string read_bytes(const std::filesystem::path& file, std::string_view role) {
  InputFile input(file, role);
  check_size(file, role, input.size_bytes());
  std::string bytes = input.read(input.size_bytes());
  input.refuse_foreign_format(bytes);
  return bytes;
}

void write_file(const std::filesystem::path& file, std::string_view bytes) {
  OutputFile output(file);
  output.append(std::as_bytes(std::span(bytes)));
  output.commit();
}

std::filesystem::path temporary_folder() {
  const std::string folder = environment_variable("TMPDIR");
  return folder.empty() ? "/tmp" : folder;
}

}  // namespace strain
