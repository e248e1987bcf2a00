#include "trainer/hub/snapshot.h"

#include "trainer/hub/digest.h"
#include "trainer/hub/environment.h"
#include "trainer/hub/http.h"
#include "trainer/io/unicode.h"

namespace strain::hub {
namespace {

std::vector<std::string> paths_of(const Listing& listing) {
  std::vector<std::string> paths;
  paths.reserve(listing.size());
  for (const auto& [path, file] : listing) paths.push_back(path);
  return paths;
}

Snapshot cached_snapshot(const Cache& cache, const std::string& commit) {
  return {cache.snapshot(commit),
          [&](const std::string& file) { return !commit.empty() && cache.has(commit, file); },
          [&] { return paths_of(cache.listing(commit)); }};
}

void download_file(const Cache& cache, Source& source, const RemoteFile& file, const Say& say) {
  const auto write_blob = [&](const std::filesystem::path& blob) {
    if (const int64_t megabytes = file.size_bytes.value_or(0) / 1'000'000; megabytes > 0) {
      say(fmt::format("{}: downloading {} ({} MB)", cache.name(), file.name, megabytes));
    }
    source.save(file, blob);
  };
  cache.add(file.commit, file.name, file.hash, write_blob, [&] {
    say(fmt::format("{}: waiting for another job that is downloading {}", cache.name(), file.name));
  });
}

void download(const Cache& cache, Source& source, const std::string& commit, const Gather& gather,
              const Say& say) {
  std::vector<std::string> absent;
  Listing listed;
  const auto obtain = [&](const std::string& file) {
    if (!is_plain_path(file)) {
      throw Error("{}: its file {} has a name that no file here can have. Rename it at the source.",
                  cache.name(), in_quotes(file));
    }
    if (cache.has(commit, file)) return true;
    if (cache.is_known_absent(commit, file)) return false;
    const std::optional<RemoteFile> found = source.find(commit, file);
    found ? download_file(cache, source, *found, say) : absent.push_back(file);
    return found.has_value();
  };
  const auto files = [&] {
    const Listing known = cache.listing(commit);
    return paths_of(known.empty() ? listed = source.list(commit) : known);
  };
  const std::string missing = gather({cache.snapshot(commit), obtain, files});
  if (!missing.empty()) throw Error("{}: it has no {}. Check the name.", cache.name(), missing);
  // Only now, so that a mirror that lacks a needed file today is asked again tomorrow.
  for (const std::string& file : absent) cache.set_absent(commit, file);
  if (!listed.empty()) cache.set_listing(commit, listed);
}

}  // namespace

std::string fetch_snapshot(const Origin& origin, const std::string& commit, const Gather& gather,
                           const Say& say) {
  const Cache& cache = origin.cache;
  if (!commit.empty() && !is_hash(commit, kSha1Digits)) {
    throw Error("{}: {} is not a commit. Give all 40 of its digits.", cache.name(), in_quotes(commit));
  }
  const char* offline = origin.is_hub ? offline_variable() : nullptr;
  std::string cached = commit.empty() ? cache.newest_commit() : commit;
  const Snapshot in_cache = cached_snapshot(cache, cached);
  bool is_whole = false;
  bool is_refused = false;
  try {
    const std::string missing = gather(in_cache);
    is_whole = missing.empty();
    if (!is_whole && offline != nullptr) {
      throw Error(
          "{}: not a folder here, {} is set, and the cache ({}) lacks its {}. Check the path, or run `strain "
          "download` for it where there is a network.",
          cache.name(), offline, cache.folder().parent_path().string(), missing);
    }
  } catch (const Error&) {
    if (offline != nullptr) throw;
    is_refused = true;  // a newer commit may have what this one lacks
  }
  if (is_whole && (!commit.empty() || offline != nullptr || !can_send())) return cached;

  const auto fall_back = [&](std::string_view cause) {
    gather(in_cache);
    say(fmt::format("{}: using the cached copy (commit {:.7}), since {}", cache.name(), cached, cause));
    return cached;
  };
  try {
    const std::unique_ptr<Source> source = origin.open();
    std::string wanted = commit.empty() ? source->newest_commit(is_whole) : commit;
    download(cache, *source, wanted, gather, say);
    if (commit.empty()) cache.set_newest_commit(wanted);
    return wanted;
  } catch (const Unavailable& error) {
    if (is_refused) gather(in_cache);  // its refusal says more
    if (!is_whole) throw;
    return fall_back(error.cause());
  } catch (const Error& error) {  // such as a site's read-only cache that is behind the hub
    if (!is_whole || !origin.is_hub) throw;
    return fall_back(fmt::format("it could not be updated: {}", error.what()));
  }
}

}  // namespace strain::hub
