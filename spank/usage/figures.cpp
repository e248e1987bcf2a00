#include "spank/usage/figures.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "spank/base/text.h"

namespace strain::spank::usage {
namespace {

constexpr std::string_view kRankLine = "rank", kGpuLine = "gpu";
constexpr char kFieldSeparator = '|';
constexpr size_t kLongestField = 200;

// These two list the fields of a line in order, for both writing and reading.
void visit_fields(RankFigures& rank, auto& visit) {
  visit(rank.rank, rank.step_ranks, rank.node, rank.ended, rank.seconds, rank.cpus, rank.busy_cpus,
        rank.waiting_threads, rank.peak_memory_bytes, rank.node_cpus, rank.cgroup_peak_bytes,
        rank.memory_limit_bytes, rank.traffic.tcp_sent_bytes, rank.traffic.tcp_received_bytes,
        rank.traffic.rdma_sent_bytes, rank.traffic.rdma_received_bytes);
}

void visit_fields(GpuFigures& gpu, auto& visit) {
  visit(gpu.node, gpu.id, gpu.rank, gpu.model, gpu.busy_percent, gpu.peak_memory_bytes, gpu.memory_bytes,
        gpu.energy_joules, gpu.problem);
}

std::string printable_field(std::string_view text) {
  std::string field(text.substr(0, kLongestField));
  std::ranges::replace_if(
      field, [](unsigned char c) { return c < ' ' || c > '~' || c == kFieldSeparator; }, '?');
  return field;
}

struct FieldWriter {
  void operator()(const auto&... fields) { ((line += kFieldSeparator, write(fields)), ...); }

  void write(const std::string& text) { line += printable_field(text); }
  void write(int number) { line += std::to_string(number); }
  void write(double number) {
    std::array<char, 32> digits{};
    line.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  }
  template <typename T>
  void write(const std::optional<T>& value) {
    if (value) write(*value);
  }

  std::string line;
};

struct FieldReader {
  void operator()(auto&... fields) { valid = (read_next(fields) && ...) && rest.empty(); }

  bool read_next(auto& field) {
    if (!rest.starts_with(kFieldSeparator)) return false;
    const std::string_view text = rest.substr(1, rest.find(kFieldSeparator, 1) - 1);
    rest.remove_prefix(1 + text.size());
    return read(text, field);
  }

  static bool read(std::string_view text, std::string& field) {
    field = printable_field(text);
    return field == text;
  }
  static bool read(std::string_view text, bool& field) {
    field = text == "1";
    return field || text == "0";
  }
  static bool read(std::string_view text, int& field) {
    field = to_number(text).value_or(-1);
    return field >= 0;
  }
  static bool read(std::string_view text, double& field) {
    field = leading_number(text).value_or(-1);
    return field >= 0;
  }
  template <typename T>
  static bool read(std::string_view text, std::optional<T>& field) {
    return text.empty() || read(text, field.emplace());
  }

  std::string_view rest;
  bool valid = false;
};

std::string write_line(std::string_view kind, auto figures) {
  FieldWriter writer{std::string(kind)};
  visit_fields(figures, writer);
  return std::move(writer.line);
}

std::optional<Figures> read_line(std::string_view fields, auto figures) {
  FieldReader reader{fields};
  visit_fields(figures, reader);
  return reader.valid ? std::optional<Figures>(std::move(figures)) : std::nullopt;
}

}  // namespace

std::string to_line(const RankFigures& figures) { return write_line(kRankLine, figures); }

std::string to_line(const GpuFigures& figures) { return write_line(kGpuLine, figures); }

std::optional<Figures> from_line(std::string_view line) {
  if (line.starts_with(kRankLine)) return read_line(line.substr(kRankLine.size()), RankFigures());
  if (line.starts_with(kGpuLine)) return read_line(line.substr(kGpuLine.size()), GpuFigures());
  return std::nullopt;
}

Measured leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  double number = 0;
  const bool parsed = std::from_chars(text.begin(), text.end(), number).ec == std::errc();
  return parsed && !text.starts_with('-') && number <= 0x1p64 ? Measured(number) : std::nullopt;
}

Measured listed_number(const std::string& text, const std::string& key) {
  const size_t start = ("\n" + text).find("\n" + key);
  if (start == std::string::npos) return std::nullopt;
  return leading_number(std::string_view(text).substr(start + key.size()));
}

std::string decimal(double number, int digits) {
  std::array<char, 400> text{};  // The largest double has 309 digits.
  return {text.data(), std::to_chars(text.begin(), text.end(), number, std::chars_format::fixed, digits).ptr};
}

}  // namespace strain::spank::usage
