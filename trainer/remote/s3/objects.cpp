#include "trainer/remote/s3/objects.h"

#include "trainer/io/unicode.h"
#include "trainer/remote/dataset_layout.h"
#include "trainer/remote/digest.h"
#include "trainer/remote/glob.h"
#include "trainer/remote/s3/prefix.h"
#include "trainer/remote/s3/replacement.h"

namespace strain::remote {
namespace {

std::string hash_of(const std::string& path, const ListedFile& file) {
  return sha256(fmt::format("{} {} {}", file.size_bytes, file.id, path));
}

class Objects : public Source {
 public:
  Objects(std::string name, const AwsSettings& settings, ContentKind kind)
      : name_(std::move(name)),
        url_(S3Url::parse(name_)),
        kind_(kind),
        bucket_(url_.bucket, settings, Bucket::RetryPolicy::kDefault) {}

  std::string resolve(const std::string& /*revision*/, bool fail_fast) override {
    if (fail_fast) bucket_.set_retry_policy(Bucket::RetryPolicy::kFailFast);
    if (kind_ == ContentKind::kModel) select_model();
    if (kind_ == ContentKind::kDataset) select(url_.prefix(), bucket_.list(url_.prefix(), /*is_deep=*/true));
    if (kind_ == ContentKind::kFiles) select_files();
    if (kind_ != ContentKind::kFiles)
      std::erase_if(listing_, [](const auto& entry) { return is_bookkeeping(entry.first); });
    bucket_.set_retry_policy(Bucket::RetryPolicy::kDefault);
    if (listing_.empty()) {
      throw Error("{}: the bucket has no {}. Check the name.", name_,
                  kind_ == ContentKind::kFiles ? "such object, and no data file with this prefix or pattern"
                                               : "objects there");
    }
    std::string hashes;
    for (const auto& [path, file] : listing_) hashes += hash_of(path, file);
    return sha256(hashes).substr(0, kSha1Digits);
  }

  // A bucket's policy can differ from one object to the next, and only its owner can see it. So nothing
  // counts as public.
  Visibility visibility() override { return Visibility::kRestricted; }

  Listing list() override { return listing_; }

  FindResult find(const std::string& file) override {
    const auto found = listing_.find(file);
    if (found == listing_.end()) return {.is_surely_absent = true};
    return {RemoteFile{file, hash_of(file, found->second), found->second.size_bytes}};
  }

  void read(const RemoteFile& file, const Sink& sink) override {
    const auto staged = overlay_.find(file.name);
    bucket_.read(folder_ + (staged == overlay_.end() ? file.name : staged->second), listing_.at(file.name),
                 sink);
  }

 private:
  // While an upload replaces the model, some files must be read from their staged copies. See replacement.h.
  void select_model() {
    folder_ = url_.prefix();
    listing_ = list_model_folders(bucket_, folder_);
    overlay_ = current_overlay(bucket_, folder_, listing_);
    for (const auto& [name, staged] : overlay_) {
      if (staged.empty()) {
        listing_.erase(name);
      } else if (listing_.contains(staged)) {
        listing_[name] = listing_.at(staged);
      } else {
        throw SourceChanged(
            "{}: an upload there is unfinished, and its copy of {} is gone. Upload the model again.", name_,
            in_quotes(name));
      }
    }
  }

  void select(const std::string& folder, const Listing& by_key) {
    folder_ = folder;
    listing_.clear();
    for (const auto& [key, file] : by_key) listing_[key.substr(folder.size())] = file;
  }

  // The key is tried as a single object first, since the user may have no permission to list the bucket.
  void select_files() {
    const std::string& key = url_.key;
    const auto folder_of = [](const std::string& start) { return start.substr(0, start.rfind('/') + 1); };
    if (const auto object = key == url_.prefix() ? std::nullopt : bucket_.describe(key)) {
      return select(folder_of(key), {{key, *object}});
    }
    const size_t glob = key.find_first_of(kGlobBytes);
    const bool is_glob = glob != std::string::npos;
    const std::string start = is_glob ? key.substr(0, glob) : url_.prefix();
    const std::string pattern = is_glob ? key.substr(folder_of(start).size()) : "**";
    const bool is_deep = pattern.find('/') != std::string::npos || pattern.find("**") != std::string::npos;
    select(folder_of(start), bucket_.list(start, is_deep));
    std::erase_if(listing_, [&](const auto& entry) {
      return !matches_glob(pattern, entry.first) || !(is_glob || is_data_file(entry.first));
    });
  }

  std::string name_;
  S3Url url_;
  ContentKind kind_;
  Bucket bucket_;
  std::string folder_;  // the key prefix that the listing's paths are relative to
  Listing listing_;
  Overlay overlay_;
};

}  // namespace

Origin s3_origin(const std::string& url, ContentKind kind) {
  const S3Url parts = S3Url::parse(url);
  const AwsSettings settings = read_aws_settings();
  const std::string place = fmt::format("{} {} {}", static_cast<int>(kind), settings.endpoint,
                                        kind == ContentKind::kFiles ? parts.key : parts.prefix());
  return {Cache::of_s3(url, fmt::format("{}--{:.16}", parts.bucket, sha256(place))), kind,
          [=](const Notify& /*notify*/) { return std::make_unique<Objects>(url, settings, kind); },
          /*is_hub=*/false};
}

}  // namespace strain::remote
