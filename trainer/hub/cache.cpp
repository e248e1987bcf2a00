#include "trainer/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "runtime/error.h"
#include "trainer/hub/digest.h"
#include "trainer/hub/environment.h"
#include "trainer/io/file.h"

namespace strain::hub {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder(std::initializer_list<const char*> variables, const char* otherwise) {
  const std::string chosen = variable(variables);
  return fs::absolute(chosen.empty() ? home_folder() / otherwise : expand_tilde(chosen));
}

[[noreturn]] void refuse_write(const fs::path& path, const std::error_code& error) {
  throw Error("{}: cannot write to the cache: {}. Set HF_HOME to a folder that you can write.", path.string(),
              error.message());
}

void make_parent(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) refuse_write(file.parent_path(), error);
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// The lock that huggingface_hub takes. It only prevents a second download of the same blob, so on a file
// system without locks, as Lustre is often mounted, jobs go ahead.
class BlobLock {
 public:
  BlobLock(const fs::path& file, const std::function<void()>& on_wait) {
    std::error_code ignored;
    fs::create_directories(file.parent_path(), ignored);
    descriptor_ = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    on_wait();
    flock(descriptor_, LOCK_EX);
  }
  ~BlobLock() { close(descriptor_); }
  BlobLock(const BlobLock&) = delete;
  BlobLock& operator=(const BlobLock&) = delete;

 private:
  int descriptor_;
};

}  // namespace

Cache Cache::of_repository(const std::string& kind, const std::string& name) {
  std::string flat = name;
  if (const size_t slash = flat.find('/'); slash != std::string::npos) flat.replace(slash, 1, "--");
  return {name, cache_folder({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, "hub") / (kind + "--" + flat)};
}

Cache Cache::of_asset(const std::string& name, const fs::path& subfolder) {
  return {name, cache_folder({"HF_ASSETS_CACHE"}, "assets") / "strain" / subfolder};
}

bool Cache::has(const std::string& commit, const std::string& file) const {
  return is_plain_path(file) && is_file(snapshot(commit) / file);
}

bool Cache::is_known_absent(const std::string& commit, const std::string& file) const {
  return is_file(folder_ / ".no_exist" / commit / file);
}

std::string Cache::newest_commit() const {
  std::string commit;
  std::ifstream(folder_ / "refs/main") >> commit;
  return is_hash(commit, kSha1Digits) ? commit : "";
}

void Cache::set_newest_commit(const std::string& commit) const {
  if (commit == newest_commit()) return;
  const fs::path file = folder_ / "refs/main";
  make_parent(file);
  write_file(file, commit);
}

Listing Cache::listing(const std::string& commit) const {
  return read_listing(folder_ / "trees" / (commit + ".json"));
}

void Cache::set_listing(const std::string& commit, const Listing& listing) const {
  const fs::path file = folder_ / "trees" / (commit + ".json");
  make_parent(file);
  write_listing(file, listing);
}

void Cache::set_absent(const std::string& commit, const std::string& file) const {
  const fs::path folder = folder_ / ".no_exist" / commit;
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  std::ofstream(folder / file).close();
}

void Cache::add(const std::string& commit, const std::string& file, const std::string& hash,
                const std::function<void(const fs::path&)>& write_blob,
                const std::function<void()>& on_wait) const {
  const fs::path blob = folder_ / "blobs" / hash;
  const fs::path link = snapshot(commit) / file;
  make_parent(blob);
  const BlobLock lock(folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock"), on_wait);
  if (!is_file(blob)) write_blob(blob);
  make_parent(link);
  std::error_code error;
  if (fs::is_symlink(link, error) && !is_file(link)) fs::remove(link, error);  // scratch space gets purged
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (error && !is_file(link)) refuse_write(link, error);
}

}  // namespace strain::hub
