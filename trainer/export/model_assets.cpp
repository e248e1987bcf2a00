#include "trainer/export/model_assets.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/error.h"
#include "trainer/formats/peft.h"
#include "trainer/io/file.h"
#include "trainer/io/folder.h"
#include "trainer/io/json_file.h"
#include "trainer/io/links.h"
#include "trainer/io/unicode.h"
#include "trainer/remote/model_code.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr const char* kConfigFile = "config.json";
constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";
constexpr const char* kTemplatesFolder = "additional_chat_templates";

// These belong to model families that strain can export but not train.
constexpr std::array kOtherVocabularies{"sentencepiece.bpe.model", "spm.model", "tekken.json",
                                        "qwen.tiktoken"};
constexpr std::array kSettingsFiles{"generation_config.json", "preprocessor_config.json",
                                    "processor_config.json", "video_preprocessor_config.json",
                                    "chat_template.json"};
constexpr std::array kEmbeddingNames{"shared.weight", "wte.weight", "embed_tokens.weight",
                                     "word_embeddings.weight"};

const char* torch_name(DType dtype) {
  return dtype == DType::kBf16 ? "bfloat16" : dtype == DType::kFp16 ? "float16" : "float32";
}

void update_dtype(json& config, DType dtype) {
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.contains(key)) config[key] = torch_name(dtype);
  }
}

// A run that added tokens has more embedding rows than the model that it started from.
void update_vocab_size(json& config, std::span<const JoinedTensor> tensors, const Note& note) {
  std::set<int64_t> rows;
  for (const JoinedTensor& tensor : tensors) {
    const auto is_its_name = [&](std::string name) {
      return ('.' + tensor.name).ends_with(name.insert(0, "."));
    };
    if (tensor.shape.size() == 2 && std::ranges::any_of(kEmbeddingNames, is_its_name))
      rows.insert(tensor.shape[0]);
  }
  const auto size = config.find("vocab_size");
  if (rows.size() != 1 || size == config.end() || !size->is_number() || *size == *rows.begin()) return;
  note(
      fmt::format("the embedding has {} rows, so \"vocab_size\" is set to that instead of {}. If the run "
                  "added tokens, the tokenizer must be the run's own: see --tokenizer_name.",
                  *rows.begin(), size->dump()));
  *size = *rows.begin();
}

json exported_config(const fs::path& file, std::span<const JoinedTensor> tensors, DType dtype,
                     const Note& note) {
  json config = read_json_object(file, "the model's configuration");
  const auto is_dequantized = [](const JoinedTensor& tensor) {
    return !tensor.pieces.empty() && tensor.pieces.front().source->is_dequantized();
  };
  if (std::ranges::any_of(tensors, is_dequantized)) {
    config.erase("quantization_config");
    note("the 4-bit weights are dequantized, so the export is an ordinary model");
  } else if (file.filename() == kTrainedConfigFile && config.erase("quantization_config") > 0) {
    note("the adapter was trained on 4-bit weights, and is merged into the base model's unquantized ones");
  }
  if (!config.value("quantization_config", json()).is_null()) {
    throw Error("{}: the model is quantised (\"quantization_config\"). Export the unquantised model.",
                file.string());
  }
  config["dtype"] = nullptr;
  update_dtype(config, dtype);
  for (json& part : config) update_dtype(part, dtype);  // such as "text_config"
  update_vocab_size(config, tensors, note);
  return config;
}

class Copier {
 public:
  explicit Copier(fs::path folder) : folder_(std::move(folder)) {}

  // Copies the file from the first of `sources` that has it. Returns false if none does.
  bool copy(const std::string& name, std::span<const fs::path> sources) {
    const auto source =
        std::ranges::find_if(sources, [&](const fs::path& each) { return is_present(each / name); });
    if (source == sources.end()) return false;
    require_inside(*source, name);
    write(name, read_bytes(*source / name, "a file of the model"));
    return true;
  }

  void write(const std::string& name, std::string_view bytes) {
    std::error_code reported_by_the_write;
    fs::create_directory((folder_ / name).parent_path(), reported_by_the_write);
    write_file(folder_ / name, bytes);
    names_.insert(name);
  }

  void copy_tokenizer(const fs::path& source) {
    for (const char* name : kTokenizerFiles) copy(name, {&source, 1});
    for (const char* name : kOtherVocabularies) copy(name, {&source, 1});
    if (!is_present(source / kTemplatesFolder)) return;
    for (const std::string& name : names_in(source / kTemplatesFolder)) {
      if (name.ends_with(".jinja")) copy(fs::path(kTemplatesFolder) / name, {&source, 1});
    }
  }

  void copy_code(const json& settings, std::span<const fs::path> sources, const Note& note) {
    gather_code(settings, [&](const std::string& name) -> std::optional<fs::path> {
      if (copy(name, sources)) return folder_ / name;
      note(
          fmt::format("the model's \"auto_map\" needs {}, which is not beside it. To include it, name the "
                      "model that has it with --model_name_or_path.",
                      in_quotes(name)));
      return std::nullopt;
    });
  }

  std::vector<std::string> names() const { return {names_.begin(), names_.end()}; }

 private:
  fs::path folder_;
  std::set<std::string> names_;
};

}  // namespace

bool has_tokenizer(const fs::path& folder) {
  const auto is_there = [&](const char* name) { return is_present(folder / name); };
  return is_there(kTokenizerConfigFile) || std::ranges::any_of(kVocabularyFiles, is_there) ||
         std::ranges::any_of(kOtherVocabularies, is_there);
}

std::vector<std::string> export_only_files() {
  std::vector<std::string> names(kOtherVocabularies.begin(), kOtherVocabularies.end());
  names.insert(names.end(), kSettingsFiles.begin(), kSettingsFiles.end());
  return names;
}

std::vector<std::string> write_model_assets(const AssetSources& places, std::span<const JoinedTensor> tensors,
                                            DType dtype, const fs::path& folder, const Note& note) {
  Copier copier(folder);
  std::vector<fs::path> sources = places.folders;
  if (places.config) {
    json config = exported_config(*places.config, tensors, dtype, note);
    for (const auto& [key, value] : places.config_changes) config[key] = parse_json(value);
    copier.write(kConfigFile, config.dump(2) + '\n');
    sources.insert(sources.begin(), places.config->parent_path());
    copier.copy_code(config, sources, note);
  }
  for (const char* name : kSettingsFiles) copier.copy(name, sources);
  if (places.tokenizer) {
    copier.copy_tokenizer(*places.tokenizer);
    sources.insert(sources.begin(), *places.tokenizer);
    if (const fs::path settings = *places.tokenizer / kTokenizerConfigFile; is_present(settings)) {
      copier.copy_code(read_json_object(settings, "the tokenizer's settings"), sources, note);
    }
  }
  return copier.names();
}

}  // namespace strain
