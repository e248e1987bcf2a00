#include "tests/fuzz/readers.h"

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "spank/placement/cpu_set.h"
#include "spank/step/command_line.h"
#include "spank/step/handoff.h"
#include "spank/step/options.h"
#include "tests/support/files.h"
#include "trainer/chat/chat.h"
#include "trainer/chat/jinja/template.h"
#include "trainer/checkpoint/checksums.h"
#include "trainer/checkpoint/manifest.h"
#include "trainer/config/recipe_file.h"
#include "trainer/config/resolve.h"
#include "trainer/data/columns/conversation.h"
#include "trainer/data/columns/labels.h"
#include "trainer/data/columns/pairs.h"
#include "trainer/data/records.h"
#include "trainer/formats/tensor_reader.h"
#include "trainer/generate/progress_file.h"
#include "trainer/io/unicode.h"
#include "trainer/pretrained/stored_adapter.h"

namespace strain::test {
namespace {

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() < 64 && name[0] != '.' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string_view::npos;
}

// Writes the files that `input` holds into the folder, and returns their paths.
std::vector<std::string> unpack(std::string_view input, const ScratchDir& folder) {
  constexpr std::string_view kOpen = "==> ", kClose = " <==\n";
  std::vector<std::string> files;
  while (input.starts_with(kOpen) && input.find(kClose, kOpen.size()) != std::string_view::npos) {
    input.remove_prefix(kOpen.size());
    const std::string_view name = input.substr(0, input.find(kClose));
    input.remove_prefix(name.size() + kClose.size());
    const std::string_view bytes = input.substr(0, input.find("\n==> "));
    input.remove_prefix(std::min(input.size(), bytes.size() + 1));
    if (is_plain_name(name)) files.push_back(folder.write(name, bytes));
  }
  return files;
}

void read_configuration(std::string_view input) {
  const ScratchDir folder;
  resolve_settings({.deepspeed = folder.write("ds.json", input)}, /*ranks=*/1);
}

// The recipe's variables are not set, since they would act on the fuzzer itself.
void read_recipe(std::string_view input) {
  const ScratchDir folder;
  config::Arguments arguments;
  arguments.train.recipe_file = folder.write("recipe.yaml", input);
  config::RecipeFile(config::find_subcommand("train"), {{"task", "sft"}}, arguments).apply();
  arguments.mistakes.throw_if_any();
  const Mixture& mixture = arguments.train.data.mixture;
  if (mixture.parts.empty()) return;
  for (const auto& [pool, held_out, train] :
       part_sizes(mixture, std::vector<int64_t>(mixture.parts.size(), 1000)))
    require(held_out >= 0 && train >= 0 && held_out + train <= pool && pool <= 1000,
            "a part takes records that it lacks");
}

void read_weights(std::string_view input) {
  const ScratchDir folder;
  unpack(input, folder);
  const TensorReader weights(folder.path());
  for (const auto& [name, tensor] : weights.tensors()) {
    if (!widens_to_float(tensor.dtype)) continue;
    std::vector<float> values(std::min<int64_t>(tensor.numel, 64));
    tensor.read(0, values);
    tensor.read(tensor.numel - std::ssize(values), values);
  }
}

void read_adapter(std::string_view input) {
  const ScratchDir folder;
  unpack(input, folder);
  const StoredAdapter adapter(folder.path());
  adapter.check_base("0", "base");
  adapter.token_rows();
  const AdapterConfig written =
      read_adapter_config(folder.write("again.json", adapter_config_text(adapter.config(), "Model")));
  require(written.scale() == adapter.config().scale(), "an adapter's scale does not read back");
  std::vector<float> values(4);
  const std::string& target = *adapter.modules().rbegin();
  const auto shape = names_experts(target) ? std::vector<int64_t>{2, 2, 3} : std::vector<int64_t>{2, 3};
  LowRankUpdate(adapter, target, shape, adapter.config().fan_in_fan_out).add_to(1, values);
}

void read_tokenizer(std::string_view input) {
  const ScratchDir folder;
  unpack(input, folder);
  const Tokenizer tokenizer(folder.path());
  for (const char* text : {"", " ba  be's 12, <s>[MASK]</s>\n", "Stra\u00dfe \ud55c e\u0301 \U0001F600"}) {
    const std::vector<int32_t> ids = tokenizer.encode(text);
    require(std::ranges::all_of(ids, [&](int32_t id) { return id >= 0 && id < tokenizer.vocabulary_size(); }),
            "an id lies outside the vocabulary");
    tokenizer.readable(ids);
  }
  tokenizer.exported_files();
  if (tokenizer.chat_template().empty()) return;
  ChatFormat(tokenizer, "").encode({.messages = {{"user", "ba"}, {"assistant", "be"}}});
}

void read_template(std::string_view input) {
  static const ExactJson variables = ExactJson::parse(R"({
      "messages": [{"role": "user", "content": " a\u00e9\n"},
                   {"role": "assistant", "content": "b", "tool_calls": [{"name": "f", "arguments": {"x": [1.5, null]}}]}],
      "add_generation_prompt": true, "n": 18446744073709551615})");
  const auto [text, marks] = jinja::Template(input).render(variables, {.tm_mday = 1});
  require(valid_utf8_bytes(text) == text.size(), "a template's text is not UTF-8");
  require(marks.size() % 2 == 0 && std::ranges::is_sorted(marks) &&
              (marks.empty() || marks.back() <= text.size()),
          "a template's marks are out of order");
}

void read_records(std::string_view input) {
  const ScratchDir folder;
  for (const std::string& file : unpack(input, folder)) {
    const bool is_chat = file.find("/chat") != std::string::npos;
    const ReadingHints hints{.columns = {"text", "summary", "prompt", "completion"},
                             .one_column = file.find("/prose") != std::string::npos};
    std::optional<LabelReader> labels;
    if (file.find("/labels") != std::string::npos)
      labels.emplace(
          Recipe{.classification = {.labels = find_labels(std::array{std::filesystem::path(file)}, {})}});
    const std::unique_ptr<RecordReader> reader = open_records(file, hints);
    for (RawRecord raw; reader->next(raw); raw = {}) {
      const Record record = decode(reader->source, raw);
      record.values.dump();  // throws unless its text is UTF-8
      if (is_chat) conversations_of(record);
      if (file.find("/pairs") != std::string::npos) pair_of(record, {}, /*reads_margin=*/true);
      if (labels) labels->read(record);
    }
  }
}

// The input is a manifest without its final checksum. That is appended here, since no fuzzer would guess it.
void read_sealed_manifest(std::string_view input) {
  std::string bare(input);
  std::erase_if(bare,
                [](char letter) { return std::string_view(" \t\r\n").find(letter) != std::string::npos; });
  const ScratchDir folder;
  folder.write(kManifestFile, fmt::format("{}\"manifest_crc32\": {}}}", input, checksum(bare)));
  require(read_manifest(folder.path()).bytes() >= 0, "a checkpoint's size is negative");
}

void read_progress_file(std::string_view input) {
  const ScratchDir folder;
  const std::string file = folder.write("progress", input);
  ProgressFile progress(file);
  progress.append(completion_line("a key that no fuzzer guesses", "text"));
  require(ProgressFile(file).completions() == progress.completions(), "a completion does not read back");
}

// Each line serves as an argument both in plugstack.conf and to srun. The first line is also decoded as the
// data that srun hands to a node.
void read_plugin_options(std::string_view input) {
  spank::Words words;
  std::istringstream lines{std::string(input)};
  for (std::string line; std::getline(lines, line);) words.push_back(line);
  if (words.empty()) return;
  spank::parse_settings(words);
  const spank::CommandLine line(words);
  spank::OptionValues values;
  for (const spank::OptionSpec& spec : spank::kOptionSpecs) {
    if (const auto value = line.value(spec.name)) values[spec.name] = *value;
  }
  spank::parse_options(values);
  const spank::Secrets secrets = spank::Secrets::decode(std::string(96, 'a')).value();
  require(spank::decode(spank::encode({.options = values, .secrets = secrets})).options == values,
          "a handoff changes its options");
  if (words[0] != "srun") spank::parse_options(spank::decode(words[0]).options);
}

void read_cpu_list(std::string_view input) {
  const spank::CpuSet cpus = spank::parse_cpu_list(input).value_or(spank::parse_cpu_masks(input));
  if (cpus.none()) throw Error("no CPUs");
  require(spank::parse_cpu_list(spank::cpu_list(cpus)) == cpus, "a list of CPUs does not read back");
}

}  // namespace

std::optional<std::string> refusal_of(std::string_view reader, std::string_view input) {
  static const std::map<std::string_view, void (*)(std::string_view)> readers{
      {"configuration", read_configuration},
      {"safetensors", read_weights},
      {"pickle", read_weights},
      {"tokenizer", read_tokenizer},
      {"template", read_template},
      {"records", read_records},
      {"manifest", read_sealed_manifest},
      {"options", read_plugin_options},
      {"cpus", read_cpu_list},
      {"adapter", read_adapter},
      {"recipe", read_recipe},
      {"progress", read_progress_file}};
  try {
    readers.at(reader)(input);
  } catch (const Error& error) {
    return error.what();
  } catch (const spank::Refusal& refusal) {
    return refusal.what();
  }
  return std::nullopt;
}

}  // namespace strain::test
