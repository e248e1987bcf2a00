#include "trainer/run/prompt_file.h"

#include "runtime/error.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/files/file_list.h"
#include "trainer/data/files/record_stream.h"
#include "trainer/data/records.h"
#include "trainer/generate/generator.h"
#include "trainer/io/digest.h"
#include "trainer/io/output_file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr const char* kCompletionField = "completion";

// Unlike ExactJson::dump(), it writes an integer beyond 64 bits as its digits.
void append_json(const ExactJson& value, std::string& text) {
  if (!value.is_structured()) {
    const std::optional<std::string> digits = long_integer_digits(value);
    text += digits ? *digits : value.dump(-1, ' ', false, ExactJson::error_handler_t::replace);
    return;
  }
  text += value.is_object() ? '{' : '[';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) text += ", ";
    if (value.is_object()) {
      append_json(item.key(), text);
      text += ": ";
    }
    append_json(*item, text);
  }
  text += value.is_object() ? '}' : ']';
}

// A completion that the record already has, such as a reference answer, moves to a field of another name.
// Returns that name, or an empty one if there is no such completion.
std::string rename_completion(ExactJson& values) {
  if (!values.contains(kCompletionField)) return "";
  std::string name = kCompletionField;
  while (values.contains(name)) name.insert(0, "original_");
  ExactJson original = std::move(values[kCompletionField]);
  values.erase(kCompletionField);
  values[name] = std::move(original);
  return name;
}

std::string key_of(std::string_view settings, int64_t number, std::span<const int32_t> prompt) {
  Digest digest;
  digest.add_field(settings);
  digest.add_field(std::to_string(number));
  digest.add(std::as_bytes(prompt));
  return digest.hex();
}

}  // namespace

std::vector<PromptRecord> read_prompt_file(const GenerateFlags& flags, const Model& model, Prompter& prompter,
                                           std::string_view settings, const Job& job) {
  const Console console(job);
  const std::string& name = flags.batch.input_file;
  const std::vector<std::filesystem::path> files = list_files({&name, 1});
  for (const std::filesystem::path& file : files) {
    if (std::error_code absent; equivalent(file, flags.batch.output_file, absent))
      throw Error("{}: the output would replace the input. Give another --output_file.", file.string());
  }
  RecordStream stream(files, {.columns = prompter.columns(), .one_column = format_ending(name) == ".txt"});
  std::vector<PromptRecord> records;
  std::set<std::string> renamed{""};
  for (SourcedRecord next; stream.next(next);) {
    Record record = decode(*next.source, std::move(next.raw));
    PromptRecord& read = records.emplace_back();
    try {
      read.prompt = prompter.encode_file_record(record, std::ssize(records), name);
      generation_limit(model, prompter.decoding(), std::ssize(read.prompt));
    } catch (const Error& error) {
      throw Error("{}, {}: {}", next.source->name, next.source->place(record.line), error.what());
    }
    read.key = key_of(settings, std::ssize(records), read.prompt);
    if (!job.is_first()) continue;
    if (const auto [field, is_new] = renamed.insert(rename_completion(record.values)); is_new)
      console.note(fmt::format("{}: a record's own \"completion\" is kept as {}", name, in_quotes(*field)));
    append_json(record.values, read.fields);
    read.fields.pop_back();
  }
  for (const auto& [note, file] : stream.notes())
    console.note(fmt::format("{}: {}", files[file].string(), note));
  console.notes(prompter.take_file_notes(name, std::ssize(records)));
  if (records.empty()) throw Error("{}: the file has no records. Check --input_file.", name);
  return records;
}

std::filesystem::path checked_output_file(const BatchInferenceFlags& flags) {
  const std::filesystem::path file = flags.output_file;
  std::error_code absent;
  const std::filesystem::file_status found = status(file, absent);
  if (!file.has_filename() || (exists(found) && !is_regular_file(found)))
    throw Error("{}: this is not a regular file. Give --output_file a name such as out.jsonl.",
                file.string());
  const std::vector<std::string> other_formats{".csv", ".tsv",  ".parquet", ".arrow",
                                               ".gz",  ".gzip", ".zst",     ".zstd"};
  if (is_among(file.extension().string(), other_formats))
    throw Error("{}: strain writes the records as JSON Lines. Give --output_file a name that ends in .jsonl.",
                file.string());
  return exists(found) && is_symlink(file) ? canonical(file) : file;
}

void write_completed(const std::filesystem::path& file, std::span<const PromptRecord> records,
                     const Completions& completions) {
  constexpr size_t kPieceBytes = 1 << 20;
  OutputFile output(file);
  std::error_code absent;
  if (const auto earlier = status(file, absent); exists(earlier))
    permissions(output.partial_path(), earlier.permissions(), absent);
  std::string text;
  for (const PromptRecord& record : records) {
    fmt::format_to(std::back_inserter(text), "{}, \"{}\": ", record.fields, kCompletionField);
    append_json(completions.at(record.key), text);
    text += "}\n";
    if (text.size() < kPieceBytes && &record != &records.back()) continue;
    output.append(std::as_bytes(std::span(text)));
    text.clear();
  }
  output.commit();
}

}  // namespace strain
