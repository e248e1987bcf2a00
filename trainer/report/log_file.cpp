#include "trainer/report/log_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/input_file.h"

namespace strain {

void start_log(const std::filesystem::path& file, std::string_view bytes) {
  std::error_code error;
  std::filesystem::create_directories(file.parent_path(), error);
  if (error) {
    throw Error("{}: cannot make the folder: {}. Check the path and its permissions.",
                file.parent_path().string(), error.message());
  }
  write_file(file, bytes);
}

void append_to_log(const std::filesystem::path& file, std::string_view bytes) {
  std::ofstream log(file, std::ios::app | std::ios::binary);
  log << bytes;
  log.close();
  if (!log) {
    throw Error("{}: cannot append to it: {}. Check the folder's free space and quota.", file.string(),
                std::strerror(errno));
  }
}

std::string read_log(const std::filesystem::path& file) {
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) return "";
  InputFile log(file, "the log");
  return log.read(log.size_bytes());
}

}  // namespace strain
