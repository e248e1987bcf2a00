#include "trainer/hub/s3/objects.h"

#include "trainer/hub/dataset_layout.h"
#include "trainer/hub/digest.h"
#include "trainer/hub/glob.h"
#include "trainer/hub/s3/bucket.h"

namespace strain::hub {
namespace {

std::string hash_of(const std::string& path, const ListedFile& file) {
  return sha256(fmt::format("{} {} {}", file.size_bytes, file.id, path));
}

class Objects : public Source {
 public:
  Objects(std::string name, const AwsSettings& settings, Kind kind)
      : name_(std::move(name)),
        url_(S3Url::parse(name_)),
        kind_(kind),
        bucket_(url_.bucket, settings, Bucket::Haste::kUsual) {}

  std::string newest_commit(bool is_hurried) override {
    if (is_hurried) bucket_.set_haste(Bucket::Haste::kHurried);
    kind_ == Kind::kFiles ? select_files()
                          : select(url_.prefix(), bucket_.list(url_.prefix(), kind_ != Kind::kModel));
    bucket_.set_haste(Bucket::Haste::kUsual);
    if (listing_.empty()) {
      throw Error("{}: the bucket has no {}. Check the name.", name_,
                  kind_ == Kind::kFiles ? "such object, and no data file that starts or matches so"
                                        : "objects there");
    }
    std::string hashes;
    for (const auto& [path, file] : listing_) hashes += hash_of(path, file);
    return commit_ = sha256(hashes).substr(0, kSha1Digits);
  }

  Listing list(const std::string& commit) override { return listing_of(commit); }

  std::optional<RemoteFile> find(const std::string& commit, const std::string& file) override {
    const auto found = listing_of(commit).find(file);
    if (found == listing_.end()) return std::nullopt;
    return RemoteFile{file, commit, hash_of(file, found->second), found->second.size_bytes};
  }

  void save(const RemoteFile& file, const std::filesystem::path& destination) override {
    bucket_.download(folder_ + file.name, listing_.at(file.name), destination);
  }

 private:
  const Listing& listing_of(const std::string& commit) {
    if (commit_ != commit && newest_commit(false) != commit) {
      throw Error("{}: its objects changed while the job was starting. Start the job again.", name_);
    }
    return listing_;
  }

  void select(const std::string& folder, const Listing& by_key) {
    folder_ = folder;
    listing_.clear();
    for (const auto& [key, file] : by_key) listing_[key.substr(folder.size())] = file;
  }

  // One object is asked for first, since its reader may have no right to list the bucket.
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
  Kind kind_;
  Bucket bucket_;
  std::string folder_;  // what stands before the listing's paths in their keys
  Listing listing_;
  std::string commit_;
};

}  // namespace

Origin s3_origin(const std::string& url, Kind kind) {
  const S3Url parts = S3Url::parse(url);
  const AwsSettings settings = read_aws_settings();
  const std::string place = fmt::format("{} {} {}", static_cast<int>(kind), settings.endpoint,
                                        kind == Kind::kFiles ? parts.key : parts.prefix());
  return {Cache::of_asset(url, fmt::format("s3/{}--{:.16}", parts.bucket, sha256(place))),
          [=] { return std::make_unique<Objects>(url, settings, kind); }, /*is_hub=*/false};
}

}  // namespace strain::hub
