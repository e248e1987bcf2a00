#include "trainer/generate/progress_file.h"

#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/json_file.h"
#include "trainer/report/log_file.h"

namespace strain {
namespace {

constexpr std::string_view kProgressHeader = "{\"strain_progress\":1}\n";

}  // namespace

std::string completion_line(std::string_view key, std::string_view completion) {
  return nlohmann::json::array({key, completion})
             .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) +
         '\n';
}

ProgressFile::ProgressFile(std::filesystem::path file) : file_(std::move(file)) {
  const std::string text = read_log(file_);
  if (text.empty()) {
    write_file(file_, kProgressHeader);
    return;
  }
  if (!text.starts_with(kProgressHeader)) {
    throw Error(
        "{}: strain keeps its progress under this name, and this version did not write the file. Move it "
        "away, "
        "or give another --output_file.",
        file_.string());
  }
  read_lines(text);
  append_to_log(file_, text.ends_with('\n') ? "" : "\n");
}

void ProgressFile::append(std::string_view lines) {
  if (lines.empty()) return;
  append_to_log(file_, lines);
  read_lines(lines);
}

void ProgressFile::remove() const { std::filesystem::remove(file_); }

// A crash can cut a line short. It is then not valid JSON, and its completion is generated again.
void ProgressFile::read_lines(std::string_view lines) {
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(lines.size(), line.size() + 1));
    const nlohmann::json pair = parse_json(line);
    if (pair.is_array() && pair.size() == 2 && pair[0].is_string() && pair[1].is_string())
      completions_.emplace(pair[0].get<std::string>(), pair[1].get<std::string>());
  }
}

}  // namespace strain
