#include "trainer/hub/upload.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/hub/glob.h"
#include "trainer/hub/s3/multipart.h"
#include "trainer/tensors/safetensors.h"
#include "trainer/text/tokenizer.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using hub::Bucket;
using hub::S3Url;

constexpr const char* kConfig = "config.json";

S3Url parse_destination(const std::string& url) {
  if (!is_s3_url(url)) throw Error("{}: this is not an S3 destination. Write s3://BUCKET/PREFIX.", url);
  S3Url parts = S3Url::parse(url);
  if (!hub::is_plain_path(parts.prefix() + kConfig)) {
    throw Error("{}: the prefix has an empty name, . or .. in it. Write it without them.", url);
  }
  return parts;
}

// Left over from another model, any of these would be read as part of the new one.
bool is_model_file(const std::string& name) {
  const auto matches = [&](const char* pattern) { return hub::matches_glob(pattern, name); };
  return std::ranges::any_of(kTokenizerFiles, matches) ||
         std::ranges::any_of(std::array{kConfig, "generation_config.json", kWeightsFile, kWeightsIndexFile,
                                        "model-*-of-*.safetensors"},
                             matches);
}

// Keys that may only write cannot tell what is there.
std::vector<std::string> earlier_model_files(Bucket& bucket, const std::string& prefix) {
  std::vector<std::string> names;
  if (bucket.attempt({.query = {{"list-type", "2"}, {"max-keys", "1"}, {"prefix", prefix}}}).status == 403)
    return names;
  for (const auto& [key, file] : bucket.list(prefix, /*is_deep=*/false)) {
    if (is_model_file(key.substr(prefix.size()))) names.push_back(key.substr(prefix.size()));
  }
  return names;
}

// Without a config.json there is no earlier model, and nothing that is ours to remove.
void clear_the_way(Bucket& bucket, const std::string& prefix, const std::vector<std::string>& names,
                   const std::string& url, const Say& say) {
  const std::vector<std::string> earlier = earlier_model_files(bucket, prefix);
  const bool has_model = std::ranges::count(earlier, kConfig) > 0;
  for (const std::string& name : earlier) {
    if (std::ranges::count(names, name) > 0) continue;
    if (!has_model) {
      throw Error("{}: its {} would be read as part of this model. Remove that, or give another prefix.", url,
                  name);
    }
    say(fmt::format("{}: removing {}, which an earlier model left", url, name));
    bucket.require({"DELETE", prefix + name}, "remove");
  }
  if (has_model) bucket.require({"DELETE", prefix + kConfig}, "remove");
}

void upload_file(Bucket& bucket, const InputFile& file, const std::string& key) {
  if (file.size_bytes() > hub::kPartBytes) return hub::MultipartUpload(bucket, key).send(file);
  bucket.require({"PUT", key, {}, hub::read_part(file, 0, file.size_bytes())}, "write");
}

}  // namespace

void check_destination(const std::string& url, bool overwrite, std::string_view remedy) {
  const S3Url parts = parse_destination(url);
  Bucket bucket(parts.bucket, hub::read_aws_settings(), Bucket::Haste::kUsual);
  const std::string key = parts.prefix() + kConfig;
  if (!overwrite && bucket.describe(key)) {
    throw Error("{}: a model is already there. {}", url, remedy);
  }
  // It takes the right to write, and is dropped with no object made.
  const hub::MultipartUpload trial(bucket, key);
}

void upload_folder(const fs::path& folder, const std::vector<std::string>& files, const std::string& url,
                   const Say& say) try {
  const S3Url parts = parse_destination(url);
  const std::string prefix = parts.prefix();
  std::vector<std::string> names = files;
  std::stable_partition(names.begin(), names.end(), [](const std::string& name) { return name != kConfig; });
  int64_t total_bytes = 0;
  for (const std::string& name : names)
    total_bytes += InputFile(folder / name, "a file to upload").size_bytes();
  say(fmt::format("uploading {} files ({:.1f} MB) to {}", names.size(),
                  static_cast<double>(total_bytes) / 1e6, url));

  Bucket bucket(parts.bucket, hub::read_aws_settings(), Bucket::Haste::kPersistent);
  clear_the_way(bucket, prefix, names, url, say);
  for (const std::string& name : names)
    upload_file(bucket, InputFile(folder / name, "a file to upload"), prefix + name);
} catch (const Error& error) {
  throw Error("{} The model is whole in {}.", error.what(), folder.string());
}

}  // namespace strain
