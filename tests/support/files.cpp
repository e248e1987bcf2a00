#include "tests/support/files.h"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "posix/environment.h"
#include "tests/support/catch.h"

namespace strain::test {

namespace fs = std::filesystem;

fs::path source_dir() { return STRAIN_SOURCE_DIR; }

// Test programs are in BUILD/tests/bin, wherever BUILD has been moved to.
fs::path build_dir() { return fs::canonical("/proc/self/exe").parent_path().parent_path().parent_path(); }

std::string python() { return STRAIN_PYTHON; }

fs::path corpus_dir() {
  fs::path folder = environment_variable("STRAIN_CORPUS");
  if (!fs::is_directory(folder)) skip("STRAIN_CORPUS names no folder");
  return folder;
}

std::string contents(const fs::path& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in) throw std::runtime_error("cannot read " + file.string());
  std::ostringstream text;
  text << in.rdbuf();
  return text.str();
}

ScratchDir::ScratchDir() {
  std::string name = fs::temp_directory_path() / "strain-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

ScratchDir::~ScratchDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string ScratchDir::write(std::string_view name, std::string_view bytes) const {
  const fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  if (!(std::ofstream(file, std::ios::binary) << bytes << std::flush)) {
    throw std::runtime_error("cannot write " + file.string());
  }
  return file;
}

}  // namespace strain::test
