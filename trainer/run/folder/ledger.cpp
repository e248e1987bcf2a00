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

bool bears(const fs::path& file, const Seal& seal) {
  if (!fs::is_regular_file(fs::symlink_status(file)) || std::cmp_not_equal(fs::file_size(file), seal.bytes))
    return false;
  return modified_ns(file) == seal.modified_ns || seal_file(file).digest == seal.digest;
}

}  // namespace

Seal seal_file(const fs::path& file, std::string digest) {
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
  unsealed_ = files_shown_to_be_strains(folder_);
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
      std::optional<Seal> seal;
      if (entry.contains("xxh3_128"))
        seal = Seal{entry.at("bytes"), entry.at("modified_ns"), entry["xxh3_128"]};
      entries_.emplace(entry.at("name"), seal);
    }
  } catch (const nlohmann::json::exception& flaw) {
    throw Error("{}: this is not a list that strain wrote: {}. Move the file away.", file.string(),
                flaw.what());
  }
}

Ledger::Author Ledger::author_of(const std::string& name) const {
  const fs::path file = folder_ / name;
  if (!is_present(file)) return Author::kNobody;
  if (unsealed_.contains(name)) return Author::kStrain;
  const auto [first, end] = entries_.equal_range(name);
  for (auto entry = first; entry != end; ++entry) {
    if (entry->second ? bears(file, *entry->second) : reads_as_log(file)) return Author::kStrain;
  }
  return first == end ? Author::kOther : Author::kEditor;
}

void Ledger::enter_log(const std::string& name) {
  forget(name);
  entries_.emplace(name, std::nullopt);
}

void Ledger::enter(const std::string& name, Seal seal) { entries_.emplace(name, std::move(seal)); }

void Ledger::forget(const std::string& name) {
  entries_.erase(name);
  unsealed_.erase(name);
}

void Ledger::save() {
  for (const std::string& name : std::exchange(unsealed_, {}))
    is_log_name(name) ? enter_log(name) : enter(name, seal_file(folder_ / name));
  nlohmann::ordered_json files = nlohmann::ordered_json::array();
  for (const auto& [name, seal] : entries_) {
    files.push_back({{"name", name}});
    if (!seal) continue;
    files.back().update(
        {{"bytes", seal->bytes}, {"modified_ns", seal->modified_ns}, {"xxh3_128", seal->digest}});
  }
  const nlohmann::ordered_json fields{{"format", kLedgerFormat}, {"run_id", run_id_}, {"files", files}};
  write_file(folder_ / kLedgerFile,
             fields.dump(1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n');
}

}  // namespace strain
