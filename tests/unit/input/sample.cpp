#include "tests/unit/input/sample.h"

#include <array>
#include <random>

#include "runtime/job.h"
#include "tests/support/process.h"
#include "trainer/data/loader.h"
#include "trainer/data/records.h"
#include "trainer/remote/fetch.h"

namespace strain::test {
namespace {

// A job of one rank that lets exceptions through, where a real job would print them.
class BareJob : public Job {
 public:
  const Identity& self() const override { return real_->self(); }
  const Timeouts& timeouts() const override { return real_->timeouts(); }
  Watchdog& watchdog() override { return real_->watchdog(); }
  std::vector<std::string> exchange(std::string_view mine) override { return real_->exchange(mine); }
  void together(const std::function<void()>& work) override { work(); }
  [[noreturn]] void abort(std::string_view /*cause*/) override { std::abort(); }

 private:
  std::unique_ptr<Job> real_ = single_rank_job();
};

}  // namespace

std::filesystem::path tokenizer_of(const std::string& model) {
  return fetch_model(model, {.tokenizer = true}, "", [](std::string_view) {}).path;
}

std::string ask_oracle(const Strings& arguments) {
  return run_ok(Command{python(), source_dir() / "tests/unit/input/oracle.py"} + arguments).out;
}

std::string gzipped(const std::string& bytes) {
  const ScratchDir dir;
  return run_ok({"gzip", "-c", dir.write("plain", bytes)}).out;
}

std::string zstd_packed(const std::string& bytes) {
  const ScratchDir dir;
  return run_ok({"zstd", "-c", dir.write("plain", bytes)}).out;
}

std::string spelled(const ExactJson& value) {
  if (!value.is_structured()) return long_integer_digits(value).value_or(value.dump());
  std::string inside;
  for (const auto& item : value.items()) {
    if (!inside.empty()) inside += ',';
    if (value.is_object()) inside += ExactJson(item.key()).dump() + ':';
    inside += spelled(item.value());
  }
  return value.is_object() ? '{' + inside + '}' : '[' + inside + ']';
}

Strings spelled_records(const std::filesystem::path& file) {
  Strings records;
  const auto reader = open_records(file, {});
  for (RawRecord raw; reader->next(raw);) records.push_back(spelled(decode(reader->source, raw).values));
  return records;
}

std::string prose(int lines) {
  constexpr std::array kWords{"the",   "council", "met",   "on",      "Tuesday",
                              "naïve", "1,024",   "don't", "bridges", "."};
  std::mt19937 random(0);
  std::string text;
  for (int line = 0; line < lines; ++line) {
    for (auto words = random() % 12; words > 0; --words)
      text.append(" ").append(kWords[random() % kWords.size()]);
    text += '\n';
  }
  return text;
}

Sample::Sample(const std::string& model, Recipe how)
    : tokenizer(tokenizer_of(model)), recipe(std::move(how)) {}

std::unique_ptr<Dataset> Sample::load() {
  BareJob job;
  said.clear();
  SplitLoader loader(job, flags, dir / "cache", [&](std::string_view line) { said.emplace_back(line); });
  Recipe settled = recipe;
  settled.max_seq_length =
      recipe.task->sequence_length(recipe, limits.positions, tokenizer.model_max_length());
  const DataSplit split(selection, settled, tokenizer, limits.vocabulary_size);
  std::unique_ptr<TokenFile> file = loader.load(split);
  notes.clear();
  for (const DataNote& note : file->notes())
    notes.push_back(split.message(note).substr(split.name().size() + 2));
  serial = file->serial();
  fingerprint = file->fingerprint();
  return split.dataset(std::move(file));
}

std::unique_ptr<Dataset> Sample::load(const std::string& bytes, const std::string& name) {
  selection.files = {dir.write(name, bytes)};
  return load();
}

}  // namespace strain::test
