#include "trainer/io/file.h"

#include <fstream>
#include <sstream>

#include "runtime/error.h"

namespace strain {

std::string read_text(const std::filesystem::path& file, std::string_view role) {
  std::ifstream in(file, std::ios::binary);
  if (!in) throw Error("{}: cannot read {}. Check the path.", file.string(), role);
  std::ostringstream text;
  text << in.rdbuf();
  return text.str();
}

void write_file(const std::filesystem::path& file, std::string_view bytes) {
  const std::filesystem::path partial = file.string() + ".partial";
  if (!(std::ofstream(partial, std::ios::binary) << bytes << std::flush)) {
    throw Error("{}: cannot write it. Check the folder's permissions and free space.", file.string());
  }
  std::filesystem::rename(partial, file);
}

}  // namespace strain
