#include "trainer/remote/snapshot.h"

#include "trainer/remote/digest.h"
#include "trainer/remote/download.h"
#include "trainer/remote/environment.h"
#include "trainer/remote/http.h"

namespace strain::remote {
namespace {

constexpr int kMaxReadsOfChangingSource = 5;

void make_cache_private(Cache& cache, const Notify& notify) {
  if (!cache.make_folder_private()) return;
  notify(fmt::format("{}: only you can read this copy from now on, since its source is not public",
                     cache.folder().string()));
}

// Chooses between the cached snapshot and a download, for one call of fetch_snapshot.
class Fetch {
 public:
  Fetch(const Origin& origin, const std::string& revision, const Gather& gather, const Notify& notify)
      : origin_(origin),
        cache_(origin.cache),
        revision_(revision.empty() ? "main" : revision),
        is_pinned_(is_commit(revision)),
        cached_(is_pinned_ ? revision : cache_.commit_of(revision_)),
        gather_(gather),
        notify_(notify) {}

  std::string run(Lookup lookup) {
    make_s3_copies_private();
    const char* offline = origin_.is_hub ? offline_variable() : nullptr;
    inspect_cache(offline);
    const bool is_settled = is_pinned_ && (!lacks_optional_file_ || lookup == Lookup::kTrustCache);
    if (is_complete_ && (is_settled || offline != nullptr || !can_send())) return cached_;
    try {
      return update();
    } catch (const Unavailable& error) {
      if (is_refused_) gather_cached();  // throws again, with a more useful message
      if (!is_complete_) throw;
      return fall_back(error.cause());
    } catch (const UnknownRevision&) {
      if (!is_complete_ || !is_pinned_) throw;
      return fall_back("the hub no longer has that commit");
    } catch (const Error& error) {  // for example, a site's read-only cache is out of date
      if (!is_complete_ || !origin_.is_hub) throw;
      return fall_back(fmt::format("it could not be updated: {}", error.what()));
    }
  }

 private:
  // The first release of strain left copies of S3 objects readable by other users. A job's other ranks are
  // given a commit, and skip this search.
  void make_s3_copies_private() {
    if (!origin_.is_hub) make_cache_private(cache_, notify_);
    if (is_pinned_) return;
    for (Cache& other : Cache::all_of_s3()) make_cache_private(other, notify_);
  }

  std::string gather_cached() {
    const Listing listing = cache_.listing(cached_);
    const auto obtain = [&](const std::string& file) {
      if (cached_.empty()) return false;
      if (cache_.has(cached_, file)) return true;
      const bool may_exist =
          listing.empty() ? !cache_.is_known_absent(cached_, file) : listing.contains(file);
      lacks_optional_file_ = lacks_optional_file_ || may_exist;
      return false;
    };
    return gather_({cache_.snapshot(cached_), obtain, [&] { return paths_of(listing); }});
  }

  void inspect_cache(const char* offline) try {
    const std::string missing = gather_cached();
    is_complete_ = missing.empty();
    if (is_complete_ || offline == nullptr) return;
    throw Error(
        "{}: there is no such local folder, {} is set, and the cache ({}) lacks its {}{}. Check the path, or "
        "run `strain download` for it on a host with network access.",
        cache_.name(), offline, cache_.folder().parent_path().string(), missing,
        revision_ == "main" ? "" : " of revision " + revision_);
  } catch (const Error&) {
    if (offline != nullptr) throw;
    is_refused_ = true;  // a newer commit may not have this fault
  }

  std::string update() {
    for (int reads = 1;; ++reads) {
      try {
        const std::unique_ptr<Source> source = origin_.open(notify_);
        std::string commit = resolve(*source);
        download_snapshot(cache_, origin_.kind, *source, commit, gather_, notify_);
        if (!is_pinned_) cache_.set_commit_of(revision_, commit);
        if (is_pinned_ && commit != revision_) {
          notify_(fmt::format(
              "{}: its objects have changed since they were first read, so strain uses the current ones",
              cache_.name()));
        }
        return commit;
      } catch (const SourceChanged&) {
        if (reads == kMaxReadsOfChangingSource) throw;
      }
    }
  }

  std::string resolve(Source& source) try {
    std::string commit = source.resolve(revision_, /*fail_fast=*/is_complete_);
    protect_cache(source);
    return commit;
  } catch (const Unavailable&) {
    protect_cache(source);
    throw;
  }

  // Makes the cache private if the source is not public. If that is unknown, only new files become private,
  // and files that are already shared stay so.
  void protect_cache(Source& source) {
    if (cache_.is_private()) return;
    const Visibility visibility = source.visibility();
    if (visibility == Visibility::kRestricted) make_cache_private(cache_, notify_);
    if (visibility == Visibility::kUnknown) cache_.make_new_files_private();
  }

  std::string fall_back(std::string_view cause) {
    gather_cached();
    notify_(fmt::format("{}: using the cached copy (commit {:.7}), since {}", cache_.name(), cached_, cause));
    return cached_;
  }

  const Origin& origin_;
  Cache cache_;
  std::string revision_;
  bool is_pinned_;      // whether the revision is a commit
  std::string cached_;  // the revision's commit according to the cache, or ""
  const Gather& gather_;
  const Notify& notify_;
  bool is_complete_ = false;          // the cached snapshot has every file that is needed
  bool is_refused_ = false;           // `gather` threw on the cached snapshot
  bool lacks_optional_file_ = false;  // the cache lacks a wanted file that the source may have
};

}  // namespace

std::string fetch_snapshot(const Origin& origin, const std::string& revision, const Gather& gather,
                           const Notify& notify, Lookup lookup) {
  return Fetch(origin, revision, gather, notify).run(lookup);
}

}  // namespace strain::remote
