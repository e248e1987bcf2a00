#include "trainer/data/summarization.h"

#include <sched.h>

#include <algorithm>
#include <deque>
#include <future>
#include <thread>

#include "runtime/error.h"
#include "trainer/data/records.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

using nlohmann::json;

// The text that one task tokenizes: enough to be worth a thread, little enough to share out a small file.
constexpr size_t kBatchBytes = 1 << 18;

size_t core_count() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1U, std::thread::hardware_concurrency());
}

std::string listed(const std::vector<std::string>& columns) {
  constexpr size_t kShown = 30;
  if (columns.empty()) return "no columns";
  std::string list = in_quotes(columns.front());
  for (size_t i = 1; i < std::min(columns.size(), kShown); ++i) {
    list += (i + 1 == columns.size() ? " and " : ", ") + in_quotes(columns[i]);
  }
  return columns.size() > kShown ? list + " and more" : list;
}

struct Column {
  std::string name;
  const char* flag;
  bool had_lists = false;
};

struct TextPair {
  std::string text;
  std::string summary;
};

// The text and summary of each record that has both.
class PairReader {
 public:
  PairReader(const std::filesystem::path& file, const Recipe& format, int64_t max_records)
      : file_(file),
        records_(open_records(file)),
        max_records_(max_records),
        text_{format.text_column, "--text_column"},
        summary_{format.summary_column, "--summary_column"} {}

  // Empty after the last.
  std::vector<TextPair> next_batch() {
    std::vector<TextPair> batch;
    for (size_t bytes = 0; bytes < kBatchBytes && count_ < max_records_ && records_->next(record_);) {
      if (count_++ == 0 && (text_.name.empty() || summary_.name.empty())) pick_columns();
      TextPair pair{text_of(text_), text_of(summary_)};
      if (without_leading_space(pair.text).empty() || without_leading_space(pair.summary).empty()) {
        if (left_out_++ == 0) first_left_out_ = record_.line;
        continue;
      }
      bytes += pair.text.size() + pair.summary.size();
      batch.push_back(std::move(pair));
    }
    return batch;
  }

  // After the last batch: what the user should know of the file.
  std::vector<std::string> finish() const {
    if (count_ == 0) throw Error("{}: the data file has no records. Give it one JSON object a line.", file_);
    const std::string text = in_quotes(text_.name);
    const std::string summary = in_quotes(summary_.name);
    if (left_out_ == count_) {
      throw Error("{}: no record has text in both {} and {}. Check --text_column and --summary_column.",
                  file_, text, summary);
    }
    std::vector<std::string> notes;
    if (picked_columns_) {
      notes.push_back(fmt::format("{}: texts are from column {}, summaries from {}", file_, text, summary));
    }
    for (const Column& column : {text_, summary_}) {
      if (!column.had_lists) continue;
      notes.push_back(fmt::format("{}: lists in {} were joined with spaces", file_, in_quotes(column.name)));
    }
    if (left_out_ > 0) {
      notes.push_back(
          fmt::format("{}: left out {} of {} records for an empty text or summary, the first on line {}",
                      file_, left_out_, count_, first_left_out_));
    }
    return notes;
  }

 private:
  void pick_columns() {
    picked_columns_ = true;
    const std::vector<std::string>& columns = record_.columns;
    if (text_.name.empty() && !columns.empty()) text_.name = columns[0];
    if (summary_.name.empty() && columns.size() > 1) summary_.name = columns[1];
    if (columns.size() < 2 || text_.name == summary_.name) {
      throw Error(
          "{}, line {}: a text column and a summary column are needed; the record has {}. Set --text_column "
          "and --summary_column.",
          file_, record_.line, listed(columns));
    }
  }

  std::string text_of(Column& column) const {
    const auto value = record_.values.find(column.name);
    if (value == record_.values.end()) {
      throw Error("{}, line {}: no column {}; the record has {}. {} {}.", file_, record_.line,
                  in_quotes(column.name), listed(record_.columns),
                  count_ == 1 ? "Set" : "Correct the record, or set", column.flag);
    }
    if (!value->is_array()) return scalar_text(*value, column);
    column.had_lists = true;
    std::string text;
    for (const json& item : *value) text += (text.empty() ? "" : " ") + scalar_text(item, column);
    return text;
  }

  std::string scalar_text(const json& value, const Column& column) const {
    if (value.is_string()) return value.get<std::string>();
    if (value.is_number()) return value.dump();
    if (value.is_null()) return "";
    throw Error("{}, line {}: column {} holds a JSON {}, not text; the record has {}. Set {}.", file_,
                record_.line, in_quotes(column.name), value.type_name(), listed(record_.columns),
                column.flag);
  }

  std::string file_;
  std::unique_ptr<RecordReader> records_;
  int64_t max_records_;
  Column text_;
  Column summary_;
  Record record_;
  bool picked_columns_ = false;
  int64_t count_ = 0;
  int64_t left_out_ = 0;
  int64_t first_left_out_ = 0;
};

using EncodedPairs = std::vector<std::pair<Encoding, Encoding>>;

EncodedPairs encode(const std::vector<TextPair>& pairs, const Recipe& format, const Tokenizer& tokenizer) {
  EncodedPairs encoded;
  encoded.reserve(pairs.size());
  for (const auto& [text, summary] : pairs) {
    encoded.emplace_back(tokenizer.encode_within(format.source_prefix + text, format.max_source_length),
                         tokenizer.encode_within(summary, format.max_target_length));
  }
  return encoded;
}

int64_t unknown_percent(const ExampleList& data, std::optional<int32_t> unknown_id) {
  int64_t unknown = 0;
  int64_t all = 0;
  for (int64_t record = 0; record < data.size(); ++record) {
    for (const std::vector<int32_t>& side : {data[record].source, data[record].target}) {
      unknown += std::ranges::count(side, unknown_id.value_or(-1));
      all += std::ssize(side);
    }
  }
  return 100 * unknown / all;
}

}  // namespace

SummarizationData read_summarization(const std::filesystem::path& file, const Recipe& format,
                                     const Tokenizer& tokenizer, std::optional<int64_t> max_records) {
  PairReader reader(file, format, max_records.value_or(INT64_MAX));
  SummarizationData data;
  int64_t texts_cut = 0;
  int64_t summaries_cut = 0;
  std::deque<std::future<EncodedPairs>> running;
  const auto collect_oldest = [&] {
    for (const auto& [source, target] : running.front().get()) {
      if (source.ids.empty() || target.ids.empty()) {
        throw Error("{}: a record comes to no tokens. Use a tokenizer that adds an end token.",
                    file.string());
      }
      data.examples.append({source.ids, target.ids});
      texts_cut += source.was_cut ? 1 : 0;
      summaries_cut += target.was_cut ? 1 : 0;
    }
    running.pop_front();
  };
  const size_t cores = core_count();
  for (auto batch = reader.next_batch(); !batch.empty(); batch = reader.next_batch()) {
    if (running.size() == cores) collect_oldest();
    running.push_back(
        std::async(std::launch::async, encode, std::move(batch), std::cref(format), std::cref(tokenizer)));
  }
  while (!running.empty()) collect_oldest();

  data.notes = reader.finish();
  const auto note_cut = [&](int64_t count, const char* what, const char* flag, int64_t limit) {
    if (count == 0) return;
    data.notes.push_back(fmt::format("{}: cut {} of {} {} to {} tokens ({})", file.string(), count,
                                     data.examples.size(), what, limit, flag));
  };
  note_cut(texts_cut, "texts", "--max_source_length", format.max_source_length);
  note_cut(summaries_cut, "summaries", "--max_target_length", format.max_target_length);
  // A few are normal. Many mean a language or a script that the model was not made for.
  if (const int64_t percent = unknown_percent(data.examples, tokenizer.unknown_id()); percent >= 2) {
    data.notes.push_back(
        fmt::format("{}: {}% of the tokens stand for characters that the tokenizer does not know",
                    file.string(), percent));
  }
  return data;
}

}  // namespace strain
