#include "trainer/remote/s3/upload.h"
#include "trainer/formats/peft.h"

#include <algorithm>
#include <tuple>

#include "runtime/error.h"
#include "trainer/remote/digest.h"
#include "trainer/remote/s3/claim.h"
#include "trainer/remote/s3/replacement.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using remote::Bucket;
using remote::Claim;
using remote::kModelConfig;

constexpr const char* kUploadRole = "a file to upload";

struct NewFile {
  std::string name;
  int64_t size_bytes = 0;
  std::string mark;
  std::string staged_name;
};

class ModelUpload {
 public:
  ModelUpload(fs::path folder, const Destination& destination, const Notify& notify)
      : folder_(std::move(folder)),
        destination_(destination),
        notify_(notify),
        prefix_(destination.url, Bucket::RetryPolicy::kPersistent),
        claim_(prefix_, destination) {}

  void run() {
    const bool replaces_model = plan();
    if (replaces_model) stage();
    publish();
    clear_bookkeeping();
  }

 private:
  static bool is_config(const NewFile& file) {
    return file.name == kModelConfig || file.name == kAdapterConfigFile;
  }

  // Finds what to send and what to remove. Returns whether that changes a model that a reader can load now.
  bool plan() {
    std::map<std::string, remote::StoredObject> old = claim_.take(Claim::Moment::kUpload, notify_);
    const bool has_model = old.contains(kModelConfig) || old.contains(kAdapterConfigFile);
    int64_t total_bytes = 0;
    for (const std::string& name : destination_.files) {
      const int64_t size_bytes = InputFile(folder_ / name, kUploadRole).size_bytes();
      const std::string hash = remote::sha256_of_file(folder_ / name);
      const std::string mark = mark_for(prefix_, name, size_bytes, remote::tag_of(destination_.run_id), hash);
      if (const auto present = old.extract(name); present && present.mapped().mark == mark) continue;
      to_send_.push_back({name, size_bytes, mark, std::string(remote::kStagedObjectPrefix) + hash});
      total_bytes += size_bytes;
    }
    for (const auto& [name, object] : old) to_remove_.push_back(name);
    // The largest weight file goes first and is the pivot. config.json goes last, since no model loads
    // without it.
    std::ranges::sort(to_send_, {}, [](const NewFile& file) {
      return std::tuple(is_config(file), !file.name.ends_with(".safetensors"), -file.size_bytes, file.name);
    });
    notify_(to_send_.empty() ? fmt::format("{} already has the model", destination_.url)
                             : fmt::format("uploading {} files ({:.1f} MB) to {}", to_send_.size(),
                                           static_cast<double>(total_bytes) / 1e6, destination_.url));
    return has_model && !(to_send_.empty() && to_remove_.empty());
  }

  // Stages the new files and writes the replacement record. Readers still see the old model afterwards.
  void stage() {
    remote::Replacement record{.before =
                                   current_overlay(prefix_.bucket(), prefix_.key_of(""), prefix_.objects())};
    for (const NewFile& file : to_send_) {
      if (record.pivot.empty()) {
        record.pivot = file.name;
        record.pivot_mark = file.mark;
        continue;
      }
      record.after[file.name] = file.staged_name;
      if (prefix_.objects().contains(file.staged_name) || !staged_.insert(file.staged_name).second) continue;
      prefix_.write(file.staged_name, InputFile(folder_ / file.name, kUploadRole), file.mark, [] {});
    }
    for (const std::string& name : to_remove_) record.after[name] = "";
    claim_.check();
    prefix_.put(remote::kReplacementRecord, record.text());
    has_record_ = true;
  }

  void publish() {
    const auto send = [&](const NewFile& file) {
      prefix_.write(file.name, InputFile(folder_ / file.name, kUploadRole), file.mark,
                    [&] { claim_.check(); });
    };
    const auto config = std::ranges::find_if(to_send_, is_config);
    const bool is_config_the_pivot = has_record_ && config == to_send_.begin();
    std::for_each(to_send_.begin(), is_config_the_pivot ? to_send_.end() : config, send);
    for (const std::string& name : to_remove_) {
      notify_(fmt::format("{}: removing {}, which an earlier model left", destination_.url, name));
      prefix_.remove(name);
    }
    if (!is_config_the_pivot) std::for_each(config, to_send_.end(), send);
  }

  // Removes the replacement record first, and then the staged copies, including any that a failed upload
  // left.
  void clear_bookkeeping() {
    if (has_record_ || prefix_.objects().contains(remote::kReplacementRecord))
      prefix_.erase(remote::kReplacementRecord);
    for (const auto& [name, listed] : prefix_.objects()) {
      if (name.starts_with(remote::kStagedObjectPrefix) && remote::is_bookkeeping(name)) staged_.insert(name);
    }
    try {
      for (const std::string& name : staged_) prefix_.erase(name);
      claim_.release();
    } catch (const Error& error) {
      notify_(fmt::format(
          "warning: the model is uploaded, but the run's claim on the prefix could not be removed. {}",
          error.what()));
    }
  }

  fs::path folder_;
  const Destination& destination_;
  const Notify& notify_;
  remote::Prefix prefix_;
  Claim claim_;
  std::vector<NewFile> to_send_;
  std::vector<std::string> to_remove_;
  std::set<std::string> staged_;
  bool has_record_ = false;
};

}  // namespace

void claim_destination(const Destination& destination, const Notify& notify) {
  remote::Prefix prefix(destination.url, Bucket::RetryPolicy::kDefault);
  Claim(prefix, destination).take(Claim::Moment::kStart, notify);
}

void release_destination(const Destination& destination) noexcept {
  try {
    remote::Prefix prefix(destination.url, Bucket::RetryPolicy::kFailFast);
    Claim(prefix, destination).release();
  } catch (const std::exception&) {  // the failure that led here is the one to report
  }
}

void upload_model(const fs::path& folder, const std::vector<std::string>& files,
                  const Destination& destination, const Notify& notify) try {
  Destination with_files = destination;
  with_files.files = files;
  ModelUpload(folder, with_files, notify).run();
} catch (const Error& error) {
  throw Error("{} The complete model is still in {}.", error.what(), folder.string());
}

}  // namespace strain
