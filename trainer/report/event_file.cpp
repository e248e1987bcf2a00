#include "trainer/report/event_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <optional>

#include "runtime/launcher.h"
#include "trainer/io/protobuf.h"
#include "trainer/report/log_file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using protobuf::bytes_field;
using protobuf::little_endian;

// These are the field numbers in TensorFlow's Event, Summary and Summary.Value messages.
constexpr uint64_t kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5;
constexpr uint64_t kValue = 1;
constexpr uint64_t kTag = 1, kSimpleValue = 2;

constexpr std::string_view kFilePrefix = "events.out.tfevents.";
constexpr size_t kLengthBytes = 8;
constexpr size_t kChecksumBytes = 4;

// Appends the CRC-32C of the bytes, masked as the TFRecord format requires.
std::string with_checksum(std::string bytes) {
  uint32_t sum = ~0U;
  for (const unsigned char byte : bytes) {
    sum ^= byte;
    for (int bit = 0; bit < 8; ++bit) sum = (sum >> 1) ^ ((sum & 1) * 0x82F63B78U);
  }
  return bytes += little_endian(std::rotr(~sum, 15) + 0xA282EAD8U, kChecksumBytes);
}

std::string record_of(std::string_view event) {
  return with_checksum(little_endian(event.size(), kLengthBytes)) + with_checksum(std::string(event));
}

// Removes the first event from `log` and returns it. Returns nothing at the end of the log, or if a crash cut
// the event short.
std::optional<std::string_view> take_event(std::string_view& log) {
  constexpr size_t kFrameBytes = kLengthBytes + 2 * kChecksumBytes;
  if (log.size() < kFrameBytes) return std::nullopt;
  uint64_t size = 0;
  for (size_t index = kLengthBytes; index-- > 0;) size = size << 8 | static_cast<unsigned char>(log[index]);
  const std::string_view event = log.substr(kLengthBytes + kChecksumBytes, size);
  if (!log.starts_with(record_of(event))) return std::nullopt;
  log.remove_prefix(kFrameBytes + size);
  return event;
}

// Returns the event's section and step, without its values. Returns nothing if it holds no metrics.
std::optional<Point> position_of(std::string_view event) {
  protobuf::Reader message(event, "a TensorBoard event is damaged. Remove the run's event file.");
  if (!message.skip_to(kStep)) return std::nullopt;
  const auto step = static_cast<int64_t>(message.field().integer);
  for (const uint64_t field : {kSummary, kValue}) {
    if (!message.skip_to(field)) return std::nullopt;
    message = message.inner();
  }
  if (!message.skip_to(kTag)) return std::nullopt;
  return Point{message.field().bytes.starts_with(kSectionNames[kEvaluation]) ? kEvaluation : kTraining, step};
}

double now_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string time_field() { return protobuf::double_field(kWallTime, now_seconds()); }

// Returns the run's event files, oldest first. There are two only after a crash between writing the new file
// and removing the old one.
std::vector<fs::path> files_of(const fs::path& folder, const std::string& run_id) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(folder, absent)) {
    const std::string name = file.filename();
    if (name.starts_with(kFilePrefix) && name.ends_with('.' + run_id)) files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

class EventFile : public MetricsMonitor {
 public:
  // A running TensorBoard never rereads a file, so a resumed run copies the events that it keeps to a new
  // one.
  EventFile(const fs::path& folder, const std::string& run_id, int64_t done_steps)
      : file_(folder / fmt::format("{}{}.{}.{}", kFilePrefix, static_cast<int64_t>(now_seconds()),
                                   host_name(), run_id)) {
    const std::string version = time_field() + bytes_field(kFileVersion, "brain.Event:2");
    const std::vector<fs::path> earlier = files_of(folder, run_id);
    const bool resumes = done_steps > 0 && !earlier.empty();
    start_log(file_,
              record_of(version) + (resumes ? records_until(read_log(earlier.back()), done_steps) : ""));
    for (const fs::path& file : earlier) {
      if (file != file_) fs::remove(file);
    }
  }

  void add(const Point& point) override {
    if (point.step <= last_steps_[point.section]) return;
    last_steps_[point.section] = point.step;
    std::string summary;
    for (const auto& [name, number] : point.values) {
      summary +=
          bytes_field(kValue, bytes_field(kTag, fmt::format("{}/{}", kSectionNames[point.section], name)) +
                                  protobuf::float_field(kSimpleValue, static_cast<float>(number)));
    }
    append_to_log(file_, record_of(time_field() + protobuf::integer_field(kStep, point.step) +
                                   bytes_field(kSummary, summary)));
  }

 private:
  std::string records_until(std::string_view log, int64_t last_step) {
    std::string kept;
    while (const std::optional<std::string_view> event = take_event(log)) {
      const std::optional<Point> position = position_of(*event);
      if (!position || position->step > last_step) continue;
      kept += record_of(*event);
      last_steps_[position->section] = position->step;
    }
    return kept;
  }

  fs::path file_;
  std::array<int64_t, kSectionNames.size()> last_steps_{-1, -1};
};

}  // namespace

std::unique_ptr<MetricsMonitor> open_event_file(const fs::path& folder, const std::string& run_id,
                                                int64_t done_steps) {
  return std::make_unique<EventFile>(folder, run_id, done_steps);
}

void remove_event_file(const fs::path& folder, const std::string& run_id) {
  for (const fs::path& file : files_of(folder, run_id)) fs::remove(file);
}

}  // namespace strain
