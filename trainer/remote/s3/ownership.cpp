#include "trainer/remote/s3/ownership.h"

#include <algorithm>
#include <sstream>

#include "runtime/error.h"
#include "trainer/formats/peft.h"
#include "trainer/remote/dataset_layout.h"
#include "trainer/remote/digest.h"
#include "trainer/remote/glob.h"
#include "trainer/remote/s3/multipart.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::remote {
namespace {

constexpr int kMarkFormat = 1;

// If any of these or of kTokenizerFiles stayed beside a new model, it would be read as part of that model.
constexpr std::array kModelFiles{kModelConfig,
                                 "generation_config.json",
                                 kWeightsFile,
                                 kWeightsIndexFile,
                                 "model-*-of-*.safetensors",
                                 kAdapterConfigFile,
                                 "chat_template.json",
                                 "additional_chat_templates/*.jinja",
                                 kAdapterWeightsFile,
                                 kTrainedConfigFile,
                                 kBaseModelFile};

// An export may write these too. A user's own file of this kind only conflicts if the new model has the same
// name.
constexpr std::array kOptionalFiles{"*.py", "*.model", "*.tiktoken", "tekken.json", "*processor_config.json"};

bool matches_any(const auto& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const char* pattern) { return matches_glob(pattern, name); });
}

// Returns the tag of the run that wrote the object, or "" if strain did not. Some tools keep the metadata
// when they edit an object, so the contents of a small object are checked too.
std::string writer_of(Prefix& prefix, const std::string& name, const std::string& mark) {
  std::string format, tag, hash;
  std::istringstream(mark) >> format >> tag >> hash;
  const int64_t size_bytes = prefix.objects().at(name).size_bytes;
  if (mark != mark_for(prefix, name, size_bytes, tag, hash)) return "";
  return size_bytes > kPartBytes || sha256(prefix.read(name)) == hash ? tag : "";
}

bool equals_local_file(Prefix& prefix, const std::string& name, const std::filesystem::path& folder) {
  std::error_code absent;
  const auto listed = prefix.objects().find(name);
  if (folder.empty() || listed == prefix.objects().end() ||
      std::cmp_not_equal(file_size(folder / name, absent), listed->second.size_bytes)) {
    return false;
  }
  InputFile file(folder / name, "a file of the model");
  struct Differs : std::exception {};  // ends the download
  try {
    prefix.bucket().read(prefix.key_of(name), listed->second, [&](std::string_view bytes) {
      if (file.read(bytes.size()) != bytes) throw Differs();
    });
  } catch (const Differs&) {
    return false;
  }
  return true;
}

// Says how one of the run's inputs includes an object.
enum class InputUse { kNone, kDirect, kBelowDataPrefix };

InputUse use_by_input(const std::string& input, Prefix& prefix, const std::string& name) {
  if (!is_s3_url(input)) return InputUse::kNone;
  const S3Url source = S3Url::parse(input);
  const std::string key = prefix.key_of(name);
  if (source.bucket != prefix.parts().bucket) return InputUse::kNone;
  if (source.key == key || source.prefix() == prefix.parts().prefix() || matches_glob(source.key, key))
    return InputUse::kDirect;
  if (!key.starts_with(source.prefix()) || !is_data_file(name)) return InputUse::kNone;
  // A data set includes all folders under its prefix, but a model or a tokenizer includes none.
  const auto is_there = [&](const char* file) {
    return prefix.bucket().describe(source.prefix() + file).has_value();
  };
  return is_there(kModelConfig) || std::ranges::any_of(kVocabularyFiles, is_there)
             ? InputUse::kNone
             : InputUse::kBelowDataPrefix;
}

class OwnershipCheck {
 public:
  OwnershipCheck(Prefix& prefix, const Destination& destination, const ReplaceRights& rights)
      : prefix_(prefix), destination_(destination), rights_(rights) {}

  std::map<std::string, StoredObject> run() {
    std::map<std::string, StoredObject> objects;
    bool holds_another_model = false;
    for (const auto& [name, listed] : prefix_.objects()) {
      const bool is_in_the_way = matches_any(kModelFiles, name) || matches_any(kTokenizerFiles, name) ||
                                 std::ranges::count(destination_.files, name) > 0;
      if (!is_in_the_way && !matches_any(kOptionalFiles, name)) continue;
      const StoredObject object{listed.id, prefix_.describe(name).value_or(StoredObject()).mark};
      if (const auto etag = rights_.accepted.find(name);
          etag != rights_.accepted.end() && etag->second == listed.id) {
        refuse_input(name, [] { return true; });
      } else {
        const std::string writer = writer_of(prefix_, name, object.mark);
        if (writer.empty() && !is_in_the_way) continue;
        const auto is_own = [&] { return writer == tag_of(destination_.run_id) || is_copy_of_output(name); };
        refuse_input(name, is_own);
        if (!may_replace_files_of(writer) && !is_own()) {
          if (writer.empty()) refuse_foreign(name);
          holds_another_model = true;
        }
      }
      objects[name] = object;
    }
    // This error comes last, because its remedy would not fix the other ones.
    if (holds_another_model)
      throw Error("{}: a model is already there. {}", prefix_.url(), destination_.remedy);
    return objects;
  }

 private:
  bool may_replace_files_of(const std::string& writer) const {
    if (writer.empty()) return false;
    return rights_.overwrite ||
           (rights_.abandoned_runs.contains(writer) && !prefix_.objects().contains(kModelConfig) &&
            !prefix_.objects().contains(kAdapterConfigFile));
  }

  // The first release of strain did not mark its uploads. They are recognized by having the same weights as
  // the output folder.
  bool is_copy_of_output(const std::string& name) {
    if (!has_output_weights_)
      has_output_weights_ = equals_local_file(prefix_, kWeightsFile, destination_.folder);
    return *has_output_weights_ &&
           (name == kWeightsFile || equals_local_file(prefix_, name, destination_.folder));
  }

  // Throws if the object is one of the run's inputs. A run may upload its model to a folder under its data
  // set, and that does not make the model an input.
  void refuse_input(const std::string& name, const std::function<bool()>& is_own) const {
    for (const std::string& input : destination_.inputs) {
      const InputUse reading = use_by_input(input, prefix_, name);
      if (reading == InputUse::kNone || (reading == InputUse::kBelowDataPrefix && is_own())) continue;
      throw Error(
          "{}: the upload would replace or remove it, and it is part of the input {}. Give another prefix.",
          prefix_.url_of(name), input);
    }
  }

  [[noreturn]] void refuse_foreign(const std::string& name) const {
    throw Error(
        "{}: its {} would be replaced or be read as part of this model, and nothing shows that strain wrote "
        "it. Remove that yourself, or give another prefix.",
        prefix_.url(), name);
  }

  Prefix& prefix_;
  const Destination& destination_;
  const ReplaceRights& rights_;
  std::optional<bool> has_output_weights_;
};

}  // namespace

std::string tag_of(const std::string& run_id) { return sha256(run_id).substr(0, kTagDigits); }

std::string mark_for(const Prefix& prefix, const std::string& name, int64_t size_bytes,
                     const std::string& tag, const std::string& sha256) {
  const std::string place = remote::sha256(fmt::format("{} {}", size_bytes, prefix.url_of(name)));
  return fmt::format("{} {} {} {:.16}", kMarkFormat, tag, sha256, place);
}

std::map<std::string, StoredObject> replaceable_objects(Prefix& prefix, const Destination& destination,
                                                        const ReplaceRights& rights) {
  return OwnershipCheck(prefix, destination, rights).run();
}

}  // namespace strain::remote
