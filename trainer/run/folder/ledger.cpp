#include "trainer/run/folder/ledger.h"

#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "runtime/error.h"
#include "trainer/io/digest.h"
#include "trainer/io/file.h"
#include "trainer/io/json_file.h"
#include "trainer/run/folder/folder_files.h"
#include "trainer/run/folder/provenance.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

constexpr int kLedgerFormat = 1;

int64_t modified_ns(const fs::path& file) {
  const auto time = std::chrono::file_clock::to_sys(fs::last_write_time(file));
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

bool matches_fingerprint(const fs::path& file, const FileFingerprint& fingerprint) {
  if (!fs::is_regular_file(fs::symlink_status(file)) ||
      std::cmp_not_equal(fs::file_size(file), fingerprint.bytes))
    return false;
  return modified_ns(file) == fingerprint.modified_ns || fingerprint_file(file).digest == fingerprint.digest;
}

}  // namespace

FileFingerprint fingerprint_file(const fs::path& file, std::string digest) {
  const InputFile input(file, "a file of the output folder");
  if (digest.empty()) {
    Digest contents;
    contents.add_file(input, input.size_bytes());
    digest = contents.hex();
  }
  return {input.size_bytes(), modified_ns(file), std::move(digest)};
}

Ledger::Ledger(fs::path folder) : folder_(std::move(folder)) {
  if (is_present(folder_ / kLedgerFile)) {
    read();
    return;
  }
  std::random_device random;
  run_id_ = fmt::format("{:08x}{:08x}", random(), random());
  inferred_ = files_shown_to_be_strains(folder_);
}

void Ledger::read() {
  const fs::path file = folder_ / kLedgerFile;
  nlohmann::json fields = read_json_object(file, "the list of strain's files");
  if (fields["format"].is_number_integer() && fields["format"] > kLedgerFormat) {
    throw Error("{}: the output folder has format {}, and this strain reads up to {}. Upgrade strain.",
                file.string(), fields["format"].dump(), kLedgerFormat);
  }
  try {
    run_id_ = fields.at("run_id");
    for (const nlohmann::json& entry : fields.at("files")) {
      std::optional<FileFingerprint> fingerprint;
      if (entry.contains("xxh3_128"))
        fingerprint = FileFingerprint{entry.at("bytes"), entry.at("modified_ns"), entry["xxh3_128"]};
      entries_.emplace(entry.at("name"), fingerprint);
    }
  } catch (const nlohmann::json::exception& error) {
    throw Error("{}: this is not a list that strain wrote: {}. Move the file away.", file.string(),
                error.what());
  }
}

Ledger::FileStatus Ledger::status_of(const std::string& name) const {
  const fs::path file = folder_ / name;
  if (!is_present(file)) return FileStatus::kAbsent;
  if (inferred_.contains(name)) return FileStatus::kOurs;
  const auto [first, end] = entries_.equal_range(name);
  for (auto entry = first; entry != end; ++entry) {
    if (entry->second ? matches_fingerprint(file, *entry->second) : reads_as_log(file))
      return FileStatus::kOurs;
  }
  return first == end ? FileStatus::kForeign : FileStatus::kModified;
}

void Ledger::enter_log(const std::string& name) {
  forget(name);
  entries_.emplace(name, std::nullopt);
}

void Ledger::enter(const std::string& name, FileFingerprint fingerprint) {
  entries_.emplace(name, std::move(fingerprint));
}

void Ledger::forget(const std::string& name) {
  entries_.erase(name);
  inferred_.erase(name);
}

void Ledger::save() {
  for (const std::string& name : std::exchange(inferred_, {}))
    is_log_name(name) ? enter_log(name) : enter(name, fingerprint_file(folder_ / name));
  nlohmann::ordered_json files = nlohmann::ordered_json::array();
  for (const auto& [name, fingerprint] : entries_) {
    files.push_back({{"name", name}});
    if (!fingerprint) continue;
    files.back().update({{"bytes", fingerprint->bytes},
                         {"modified_ns", fingerprint->modified_ns},
                         {"xxh3_128", fingerprint->digest}});
  }
  const nlohmann::ordered_json fields{{"format", kLedgerFormat}, {"run_id", run_id_}, {"files", files}};
  write_file(folder_ / kLedgerFile,
             fields.dump(1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n');
}

}  // namespace strain
