#include "trainer/data/loader.h"

#include <utility>

#include "runtime/error.h"

namespace strain {
namespace {

// Less data than this is tokenized so quickly that the user needs no note about the wait.
constexpr int64_t kNotableBytes = 32 << 20;

std::vector<std::string> cores_of_node(Job& job) {
  const std::string host = job.self().host + '\n';
  std::vector<std::string> masks;
  for (const std::string& each : job.exchange(host + own_cores())) {
    if (each.starts_with(host)) masks.push_back(each.substr(host.size()));
  }
  return masks;
}

int64_t size_bytes(const DataSplit& split) {
  int64_t bytes = 0;
  for (const std::filesystem::path& file : split.files()) bytes += static_cast<int64_t>(file_size(file));
  return bytes;
}

void require_unchanged(const DataSplit& split, const std::string& stamp) {
  if (split.key(change_stamp) == stamp) return;
  throw Error("{}: the data changed while it was read. Run again once it is written.", split.name());
}

}  // namespace

SplitLoader::SplitLoader(Job& job, const DataFlags& flags, const std::filesystem::path& default_cache,
                         Notify notify)
    : job_(job),
      overwrites_(flags.overwrite_cache),
      notify_(std::move(notify)),
      cache_(flags.cache_folder.empty() ? default_cache : std::filesystem::path(flags.cache_folder),
             !flags.cache_folder.empty()),
      workers_(cores_of_node(job), flags.workers) {
  if (job.self().local_rank == 0) cache_.restrict_old_files();
}

std::unique_ptr<TokenFile> SplitLoader::load(const DataSplit& split) {
  std::unique_ptr<TokenFile> file;
  std::string stamp;
  const auto load_if = [&](bool is_mine) {
    job_.together([&] {
      if (!is_mine || file) return;
      stamp = split.key(change_stamp);
      file = find_or_build(split, stamp);
    });
  };
  // The first rank loads first, then the first rank of each node, and then all others. Each round shares its
  // keys and serials, so that later ranks need not read the data or verify the file again.
  for (const bool is_mine : {job_.self().rank == 0, job_.self().local_rank == 0}) {
    load_if(is_mine);
    constexpr size_t kDigits = Digest::kDigits;
    for (const std::string& each : job_.exchange(file ? stamp + keys_[stamp] + file->serial() : "")) {
      if (each.empty()) continue;
      keys_.emplace(each.substr(0, kDigits), each.substr(kDigits, kDigits));
      trusted_.push_back(each.substr(2 * kDigits));
    }
  }
  load_if(true);

  const std::string first = job_.gather(file->fingerprint()).front();
  job_.together([&] {
    if (file->fingerprint() == first) return;
    throw Error("{}: the examples differ from those of rank 0. Give every rank the same files and flags.",
                split.name());
  });
  return file;
}

// The number is stored as the only note of a token file that has no examples.
int64_t SplitLoader::count_records(const DataSplit& split) {
  return job_.ask_first_rank([&]() -> int64_t {
    Digest key;
    key.add_field("the number of records");
    key.add_field(split.key([&](const std::filesystem::path& path) { return cache_.content_digest(path); }));
    std::unique_ptr<TokenFile> file = cache_.find(key.hex(), {}, !overwrites_);
    if (!file) {
      if (size_bytes(split) >= kNotableBytes)
        notify_(split.name() + ": counting the records; later jobs reuse the result");
      const std::string stamp = split.key(change_stamp);
      file = cache_.build(key.hex(), audience_of(split.files()), [&](TokenWriter& /*writer*/) {
        const int64_t count = split.count_records();
        require_unchanged(split, stamp);
        return std::vector<DataNote>{{std::to_string(count)}};
      });
    }
    return std::stoll(file->notes().at(0).text);
  });
}

std::unique_ptr<TokenFile> SplitLoader::find_or_build(const DataSplit& split, const std::string& stamp) {
  std::string& key = keys_[stamp];
  if (key.empty())
    key = split.key([&](const std::filesystem::path& path) { return cache_.content_digest(path); });
  std::unique_ptr<TokenFile> file = cache_.find(key, trusted_, !overwrites_);
  if (!file) {
    if (size_bytes(split) >= kNotableBytes) {
      notify_(fmt::format("{}: tokenizing on {} cores; later jobs reuse the result", split.name(),
                          workers_.threads()));
    }
    file = cache_.build(key, audience_of(split.files()), [&](TokenWriter& writer) {
      std::vector<DataNote> notes = split.tokenize(workers_, writer);
      require_unchanged(split, stamp);
      return notes;
    });
  }
  // The data files' permissions may have been tightened since the token file was built.
  if (job_.self().local_rank == 0) file->restrict_to(audience_of(split.files()));
  for (const std::string& note : std::exchange(cache_.notes, {})) notify_(note);
  return file;
}

}  // namespace strain
