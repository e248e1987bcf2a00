#include "trainer/data/cache/token_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "runtime/error.h"
#include "trainer/data/files/record_reader.h"
#include "trainer/io/file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr const char* kRemedy = "Set --data_cache_dir or STRAIN_DATA_CACHE";
constexpr int64_t kLargeFileBytes = 32 << 20;

fs::path fallback_folder() { return temporary_folder() / fmt::format("strain-tokens-{}", geteuid()); }

fs::path shared_name(const fs::path& folder, const std::string& key) { return folder / (key + ".tokens"); }

fs::path personal_name(const fs::path& folder, const std::string& key) {
  return folder / fmt::format("{}-{}.tokens", key, geteuid());
}

bool is_another_users(const fs::path& file) {
  struct stat status {};
  return lstat(file.c_str(), &status) == 0 && status.st_uid != geteuid();
}

// Anyone can create a folder of this name in /tmp, so its owner and permissions must be checked.
bool is_own(const fs::path& folder) {
  struct stat status {};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::error_code make_writable(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  return error;
}

bool is_partial_tokens(const fs::path& path) {
  return path.extension() == ".partial" && path.stem().stem().extension() == ".tokens";
}

void restrict_if_old(const fs::path& path) try {
  const bool is_digest = path.extension() == ".digest" && path.stem().string().size() == Digest::kDigits;
  struct stat status {};
  if ((!is_digest && path.extension() != ".tokens" && !is_partial_tokens(path)) ||
      lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & (S_IRWXG | S_IRWXO)) == 0) {
    return;
  }
  InputFile file(path, "the token cache");
  if (is_digest || file.read(kFirstTokenMagic.size()) == kFirstTokenMagic) restrict_to(file.descriptor(), {});
} catch (const Error&) {
  // Another job has just removed it.
}

// Removes the temporary files of jobs that were killed while writing.
void remove_stale_partials(const fs::path& folder) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& path = entry.path();
    if (!is_partial_tokens(path)) continue;
    const auto written = entry.last_write_time(error);
    if (!error && written < fs::file_time_type::clock::now() - 24h) fs::remove(path, error);
  }
}

std::unique_ptr<TokenFile> try_open(const fs::path& path) {
  try {
    return std::make_unique<TokenFile>(path);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

TokenCache::TokenCache(fs::path folder, bool is_chosen) : folder_(std::move(folder)), is_chosen_(is_chosen) {}

void TokenCache::restrict_old_files() const {
  for (const fs::path& folder : folders()) {
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
      restrict_if_old(entry.path());
  }
}

std::unique_ptr<TokenFile> TokenCache::find(const std::string& key, std::span<const std::string> trusted,
                                            bool accepts_untrusted) {
  for (const fs::path& folder : folders()) {
    for (const fs::path& path : {personal_name(folder, key), shared_name(folder, key)}) {
      if (access(path.c_str(), R_OK) != 0) continue;
      std::unique_ptr<TokenFile> file = try_open(path);
      if (file && std::ranges::count(trusted, file->serial()) > 0) return file;
      if (!accepts_untrusted) continue;
      if (file && file->matches_checksum()) return file;
      notes.push_back(fmt::format("{} is damaged, so the data is tokenized again", path.string()));
    }
  }
  return nullptr;
}

std::unique_ptr<TokenFile> TokenCache::build(const std::string& key, const Audience& audience,
                                             const std::function<std::vector<DataNote>(TokenWriter&)>& fill) {
  const fs::path& folder = writable_folder();
  remove_stale_partials(folder);
  try {
    const fs::path shared = shared_name(folder, key), personal = personal_name(folder, key);
    TokenWriter writer(is_present(personal) ? personal : shared, audience);
    OutputFile& output = writer.finish(fill(writer));
    const std::string fingerprint = TokenFile(output.partial_path()).fingerprint();
    while (!output.commit_if_new()) {
      std::unique_ptr<TokenFile> existing = try_open(output.path());
      if (existing && existing->fingerprint() == fingerprint && existing->matches_checksum()) return existing;
      if (output.path() == personal || !is_another_users(shared)) {
        output.commit();
        break;
      }
      output.set_path(personal);
    }
    return std::make_unique<TokenFile>(output.path());
  } catch (const WriteError& error) {
    throw Error("{} {} to move the token cache.", error.what(), kRemedy);
  }
}

std::string TokenCache::content_digest(const fs::path& file) {
  const InputFile input(file, kDataRole);
  const std::string stamp = change_stamp(file);
  Digest name;
  name.add_field(fs::absolute(file).string());
  name.add_field(stamp);
  name.add_field(std::to_string(geteuid()));  // each user has a private cache entry
  const std::string memo = name.hex() + ".digest";
  // A file that was just written can change again without getting a new time stamp, so its digest is not
  // cached.
  std::error_code error;
  const bool is_cached = input.size_bytes() >= kLargeFileBytes &&
                         fs::last_write_time(file, error) < fs::file_time_type::clock::now() - 1min;
  for (const fs::path& folder : is_cached ? folders() : std::vector<fs::path>()) {
    std::string known;
    if (std::ifstream(folder / memo) >> known && known.size() == Digest::kDigits) return known;
  }
  Digest digest;
  digest.add_file(input, input.size_bytes());
  try {
    if (is_cached && change_stamp(file) == stamp) {
      const std::string hex = digest.hex();
      OutputFile output(writable_folder() / memo, Audience());
      output.append(std::as_bytes(std::span(hex)));
      output.commit();
    }
  } catch (const Error&) {
    // A read-only cache works without the stored digest.
  }
  return digest.hex();
}

std::vector<fs::path> TokenCache::folders() const {
  if (is_chosen_ || !is_own(fallback_folder())) return {folder_};
  return {folder_, fallback_folder()};
}

const fs::path& TokenCache::writable_folder() {
  if (!writable_.empty()) return writable_;
  const std::error_code error = make_writable(folder_);
  if (!error) return writable_ = folder_;
  const std::string cause =
      fmt::format("{}: cannot write the token cache: {}", folder_.string(), error.message());
  const fs::path fallback = fallback_folder();
  if (!is_chosen_) mkdir(fallback.c_str(), S_IRWXU);
  if (is_chosen_ || !is_own(fallback)) throw Error("{}. {} to a folder that you can write.", cause, kRemedy);
  notes.push_back(fmt::format("{}, so it is in {}. {} to move it", cause, fallback.string(), kRemedy));
  return writable_ = fallback;
}

std::string change_stamp(const fs::path& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) != 0) return "";
  return fmt::format("{} {} {}.{} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace strain
