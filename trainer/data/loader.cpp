#include "trainer/data/loader.h"

#include <utility>

#include "runtime/error.h"

namespace strain {
namespace {

// With less, there is no wait to explain.
constexpr int64_t kNotableBytes = 32 << 20;

std::vector<std::string> cores_of_node(Job& job) {
  const std::string host = job.self().host + '\n';
  std::vector<std::string> masks;
  for (const std::string& each : job.exchange(host + own_cores())) {
    if (each.starts_with(host)) masks.push_back(each.substr(host.size()));
  }
  return masks;
}

std::string change_marks(const Split& split) {
  std::string marks;
  for (const std::filesystem::path& file : split.files()) marks += change_mark(file) + '\n';
  return marks;
}

int64_t size_bytes(const Split& split) {
  int64_t bytes = 0;
  for (const std::filesystem::path& file : split.files()) bytes += static_cast<int64_t>(file_size(file));
  return bytes;
}

}  // namespace

SplitLoader::SplitLoader(Job& job, const DataFlags& flags, const std::filesystem::path& default_cache,
                         Say say)
    : job_(job),
      overwrites_(flags.overwrite_cache),
      say_(std::move(say)),
      cache_(flags.cache_folder.empty() ? default_cache : std::filesystem::path(flags.cache_folder),
             !flags.cache_folder.empty()),
      workers_(cores_of_node(job), flags.workers) {}

std::unique_ptr<TokenFile> SplitLoader::load(const Split& split) {
  std::unique_ptr<TokenFile> file;
  std::string key;
  const auto take_turn = [&](bool is_mine) {
    job_.together([&] {
      if (is_mine && !file) file = find_or_build(split, key);
    });
  };
  for (const bool is_mine : {job_.self().rank == 0, job_.self().local_rank == 0}) {
    take_turn(is_mine);
    const std::vector<std::string> found = job_.exchange(file ? key + file->serial() : "");
    key = found.front().substr(0, Digest::kDigits);
    for (const std::string& each : found) {
      if (!each.empty()) trusted_.push_back(each.substr(Digest::kDigits));
    }
  }
  take_turn(true);

  const std::string first = job_.exchange(file->fingerprint()).front();
  job_.together([&] {
    if (file->fingerprint() == first) return;
    throw Error("{}: the records differ from those of rank 0. Give every node the same files.", split.name());
  });
  return file;
}

// `key` is the first rank's, where that is known. With it, a rank that shares the cache reads no data file.
std::unique_ptr<TokenFile> SplitLoader::find_or_build(const Split& split, std::string& key) {
  if (auto file = key.empty() ? nullptr : cache_.find(key, trusted_, /*takes_others=*/false)) return file;
  const std::string marks = change_marks(split);
  key = split.key(cache_);
  std::unique_ptr<TokenFile> file = cache_.find(key, trusted_, !overwrites_);
  if (!file) {
    if (size_bytes(split) >= kNotableBytes) {
      say_(fmt::format("{}: tokenizing on {} cores; later jobs reuse the result", split.name(),
                       workers_.threads()));
    }
    file = cache_.build(key, [&](TokenWriter& writer) {
      std::vector<DataNote> notes = split.tokenize(workers_, writer);
      if (change_marks(split) == marks) return notes;
      throw Error("{}: the data changed while it was read. Run again once it is written.", split.name());
    });
  }
  for (const std::string& note : std::exchange(cache_.notes, {})) say_(note);
  return file;
}

}  // namespace strain
