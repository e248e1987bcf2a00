#include "trainer/export/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "runtime/error.h"
#include "trainer/io/folder.h"
#include "trainer/io/hexadecimal.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStagePrefix = ".strain-export-";

std::error_code last_error() { return {errno, std::generic_category()}; }

// Returns whether this is a folder with the exact form of name that an export gives its staging folder.
bool is_stage(const fs::path& path) {
  const std::string name = path.filename();
  std::error_code absent;
  return name.starts_with(kStagePrefix) && is_hexadecimal(name.substr(kStagePrefix.size()), 8) &&
         fs::is_directory(fs::symlink_status(path, absent));
}

bool holds_any(const fs::path& folder, const std::vector<fs::path>& paths) {
  std::error_code absent;
  const fs::path start = fs::canonical(folder, absent);
  return std::ranges::any_of(paths, [&](const fs::path& path) {
    const fs::path whole = fs::canonical(path, absent);
    return std::ranges::mismatch(start, whole).in1 == start.end();
  });
}

}  // namespace

StagedFolder::StagedFolder(fs::path folder, const std::vector<fs::path>& inputs)
    : folder_(std::move(folder)) {
  try {
    claim(inputs);
  } catch (...) {
    release();
    throw;
  }
}

StagedFolder::~StagedFolder() { release(); }

void StagedFolder::claim(const std::vector<fs::path>& inputs) {
  std::error_code error;
  const bool is_new = fs::create_directories(folder_, error);
  check(error);
  descriptor_ = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0) check(last_error());
  // On a file system without locks, the later of two exports removes the earlier one's staging folder, which
  // makes the earlier one fail.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error("{}: another export is writing there. Run strain export as one task.", folder_.string());
  }
  is_new_ = is_new;
  check_empty();
  for (const std::string& name : names_in(folder_)) {
    if (is_stage(folder_ / name) && !holds_any(folder_ / name, inputs)) fs::remove_all(folder_ / name, error);
  }
  stage_ = folder_ / fmt::format("{}{:08x}", kStagePrefix, std::random_device()());
  fs::create_directory(stage_, error);
  check(error);
}

void StagedFolder::check_empty() const {
  for (const std::string& name : names_in(folder_)) {
    if (name.starts_with('.')) continue;
    throw Error(
        "{}: the folder already holds {}, and an export replaces nothing. Name a new or empty folder.",
        folder_.string(), in_quotes(name));
  }
}

void StagedFolder::publish(const std::string& last) {
  check_empty();
  const auto move = [&](const std::vector<std::string>& names) {
    std::error_code error;
    for (const std::string& name : names) {
      fs::rename(stage_ / name, folder_ / name, error);
      check(error);
    }
    // Some network file systems do not sync folders.
    if (fsync(descriptor_) != 0 && errno != EINVAL) check(last_error());
  };
  std::vector<std::string> others = names_in(stage_);
  std::erase(others, last);
  move(others);
  move({last});
  is_new_ = false;
}

void StagedFolder::release() noexcept {
  std::error_code ignored;
  if (!stage_.empty()) fs::remove_all(stage_, ignored);
  if (is_new_) fs::remove(folder_, ignored);
  if (descriptor_ >= 0) close(descriptor_);
}

void StagedFolder::check(std::error_code error) const {
  if (error) {
    throw Error("{}: cannot write a folder there: {}. Check the path and its permissions.", folder_.string(),
                error.message());
  }
}

}  // namespace strain
