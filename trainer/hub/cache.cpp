#include "trainer/hub/cache.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "runtime/error.h"
#include "trainer/io/file.h"

namespace strain::hub {
namespace {

namespace fs = std::filesystem;

fs::path expand_tilde(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  std::string home = variable({"HOME"});
  if (const passwd* user = home.empty() ? getpwuid(getuid()) : nullptr) home = user->pw_dir;
  if (home.empty()) throw Error("there is no home folder for Hugging Face's cache. Set HF_HOME.");
  return home + path.substr(1);
}

fs::path cache_folder() {
  const std::string chosen = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return fs::absolute(chosen.empty() ? home_folder() / "hub" : expand_tilde(chosen));
}

[[noreturn]] void refuse_write(const fs::path& path, const std::error_code& error) {
  throw Error("{}: cannot write to the model cache: {}. Set HF_HOME to a folder that you can write.",
              path.string(), error.message());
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

std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

fs::path home_folder() {
  if (const std::string home = variable({"HF_HOME"}); !home.empty()) return expand_tilde(home);
  const std::string caches = variable({"XDG_CACHE_HOME"});
  return expand_tilde(caches.empty() ? "~/.cache" : caches) / "huggingface";
}

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

ModelCache::ModelCache(const std::string& name) : name_(name) {
  std::string flat = name;
  if (const size_t slash = flat.find('/'); slash != std::string::npos) flat.replace(slash, 1, "--");
  folder_ = cache_folder() / ("models--" + flat);
}

bool ModelCache::has(const std::string& commit, const std::string& file) const {
  return is_file(snapshot(commit) / file);
}

bool ModelCache::is_known_absent(const std::string& commit, const std::string& file) const {
  return is_file(folder_ / ".no_exist" / commit / file);
}

std::string ModelCache::newest_commit() const {
  std::string commit;
  std::ifstream(folder_ / "refs/main") >> commit;
  return is_hash(commit, kSha1Digits) ? commit : "";
}

void ModelCache::set_newest_commit(const std::string& commit) const {
  if (commit == newest_commit()) return;
  const fs::path file = folder_ / "refs/main";
  make_parent(file);
  write_file(file, commit);
}

void ModelCache::set_absent(const std::string& commit, const std::string& file) const {
  const fs::path folder = folder_ / ".no_exist" / commit;
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  std::ofstream(folder / file).close();
}

void ModelCache::add(const std::string& commit, const std::string& file, const std::string& hash,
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
  fs::create_symlink(fs::path("../../blobs") / hash, link, error);
  if (error && !is_file(link)) refuse_write(link, error);
}

}  // namespace strain::hub
