#include "trainer/io/file.h"

#include "runtime/error.h"
#include "trainer/io/output_file.h"
#include "trainer/io/text_reader.h"

namespace strain {
namespace {

void check_size(const InputFile& file, int64_t bytes) {
  if (bytes > kMaxTextBytes) {
    throw Error("{}: cannot read {}: the file is larger than {} MiB. Check that it is the right one.",
                file.path().string(), file.role(), kMaxTextBytes >> 20);
  }
}

}  // namespace

std::string read_text(const std::filesystem::path& file, std::string_view role) {
  TextReader reader(file, role);
  check_size(reader.file(), reader.file().size_bytes());
  std::string text;
  for (; !reader.at_end(); reader.advance()) {
    text += reader.peek();
    check_size(reader.file(), std::ssize(text));  // a pipe's size is not known ahead
  }
  return text;
}

std::string read_bytes(const std::filesystem::path& file, std::string_view role) {
  InputFile input(file, role);
  check_size(input, input.size_bytes());
  std::string bytes = input.read(input.size_bytes());
  input.refuse_foreign_format(bytes);
  return bytes;
}

void write_file(const std::filesystem::path& file, std::string_view bytes) {
  OutputFile output(file);
  output.append(std::as_bytes(std::span(bytes)));
  output.commit();
}

}  // namespace strain
