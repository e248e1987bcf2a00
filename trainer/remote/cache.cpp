#include "trainer/remote/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/remote/digest.h"
#include "trainer/remote/environment.h"

namespace strain::remote {
namespace {

namespace fs = std::filesystem;

constexpr fs::perms kGroupAndOthers = fs::perms::group_all | fs::perms::others_all;

fs::path assets_folder() {
  return fs::absolute(path_in_hf_home({"HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE"}, "assets")) / "strain";
}

bool is_owner_only(const fs::path& path) {
  std::error_code absent;
  return (fs::status(path, absent).permissions() & kGroupAndOthers) == fs::perms::none;
}

// Returns false if the path belongs to another user, or the file system has no permission bits.
bool make_owner_only(const fs::path& path) {
  std::error_code error;
  fs::permissions(path, kGroupAndOthers, fs::perm_options::remove, error);
  return !error && is_owner_only(path);
}

// Errors are ignored here, because they show up when something is written to the folder.
void make_private_folder(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), 0700);
}

[[noreturn]] void refuse_write(const fs::path& path, const std::error_code& error) {
  throw Error("{}: cannot write to the cache: {}. Set HF_HOME to a folder that you can write.", path.string(),
              error.message());
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// Takes the same lock as huggingface_hub. The lock only prevents a second download of the same blob, so jobs
// go ahead without it on a file system that has no locks, which is how Lustre is often mounted.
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

Cache::Cache(std::string name, const fs::path& folder) : name_(std::move(name)), folder_(folder) {
  if (std::error_code absent; fs::exists(folder, absent) && access(folder.c_str(), X_OK) != 0) {
    folder_ = assets_folder() / fmt::format("user-{}", geteuid()) / folder.filename();
  }
  is_private_ = is_owner_only(folder_);
}

Cache Cache::of_repository(const std::string& kind, const std::string& name) {
  std::string flat = name;
  if (const size_t slash = flat.find('/'); slash != std::string::npos) flat.replace(slash, 1, "--");
  const fs::path root = fs::absolute(path_in_hf_home({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, "hub"));
  return {name, root / (kind + "--" + flat)};
}

Cache Cache::of_s3(const std::string& name, const std::string& folder_name) {
  Cache cache(name, assets_folder() / "s3" / folder_name);
  cache.make_new_files_private();
  return cache;
}

std::vector<Cache> Cache::all_of_s3() try {
  std::vector<Cache> caches;
  std::error_code absent;
  for (const fs::path& folder : fs::directory_iterator(assets_folder() / "s3", absent)) {
    if (folder.filename() != ".locks") caches.push_back({folder.filename(), folder});
  }
  return caches;
} catch (const Error&) {  // a user with HF_HUB_CACHE needs no home folder
  return {};
}

bool Cache::make_folder_private() {
  is_private_ = true;
  struct stat status {};
  const bool is_ours = lstat(folder_.c_str(), &status) == 0 && status.st_uid == geteuid();
  if (!is_ours || is_owner_only(folder_) || !make_owner_only(folder_)) return false;
  make_owner_only(lock_folder());  // its file names reveal the hashes of the files
  // The files are made private too, because the token cache takes its mode from theirs. Links are skipped,
  // since they may lead to a shared store.
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder_, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code gone; !entry->is_symlink(gone)) make_owner_only(entry->path());
  }
  return true;
}

bool Cache::has(const std::string& commit, const std::string& file) const {
  return is_plain_path(file) && is_file(snapshot(commit) / file);
}

bool Cache::is_known_absent(const std::string& commit, const std::string& file) const {
  return is_file(folder_ / ".no_exist" / commit / file);
}

std::string Cache::commit_of(const std::string& revision) const {
  std::string commit;
  if (const fs::path file = folder_ / "refs" / revision; is_file(file)) std::ifstream(file) >> commit;
  return is_commit(commit) ? commit : "";
}

void Cache::set_commit_of(const std::string& revision, const std::string& commit) const {
  if (commit == commit_of(revision)) return;
  const fs::path file = folder_ / "refs" / revision;
  make_parent(file);
  write_file(file, commit);
}

Listing Cache::listing(const std::string& commit) const {
  return read_listing(folder_ / "trees" / (commit + ".json"));
}

void Cache::set_listing(const std::string& commit, const Listing& listing) const {
  const std::string text = listing_text(listing);
  write(folder_ / "trees" / (commit + ".json"),
        [&](OutputFile& output) { output.append(std::as_bytes(std::span(text))); });
}

void Cache::set_absent(const std::string& commit, const std::string& file) const {
  const fs::path marker = folder_ / ".no_exist" / commit / file;
  if (is_private_) make_private_folder(folder_);
  std::error_code ignored;
  fs::create_directories(marker.parent_path(), ignored);
  std::ofstream(marker).close();
}

void Cache::add(const std::string& commit, const std::string& file, const std::string& hash,
                const std::function<void(OutputFile&)>& write_blob,
                const std::function<void()>& on_wait) const {
  const fs::path blob = folder_ / "blobs" / hash;
  const fs::path link = snapshot(commit) / file;
  make_parent(blob);
  if (is_private_) make_private_folder(lock_folder());
  const BlobLock lock(lock_folder() / (hash + ".lock"), on_wait);
  if (!is_file(blob)) write(blob, write_blob);
  make_parent(link);
  std::error_code error;
  if (fs::is_symlink(link, error) && !is_file(link)) fs::remove(link, error);  // scratch space gets purged
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (error && !is_file(link)) refuse_write(link, error);
}

fs::path Cache::lock_folder() const { return folder_.parent_path() / ".locks" / folder_.filename(); }

void Cache::make_parent(const fs::path& file) const {
  if (is_private_) make_private_folder(folder_);
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) refuse_write(file.parent_path(), error);
}

void Cache::write(const fs::path& file, const std::function<void(OutputFile&)>& fill) const {
  make_parent(file);
  OutputFile output(file);
  if (is_private_) make_owner_only(output.partial_path());
  fill(output);
  output.commit();
}

}  // namespace strain::remote
