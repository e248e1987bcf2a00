#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace strain {

inline constexpr const char* kLedgerFile = "strain-files.json";

// What tells a file from any other of its name.
struct Seal {
  int64_t bytes = 0;
  int64_t modified_ns = 0;  // while this and the size stand, the file need not be read
  std::string digest;
};

// Reads the file, unless its `digest` is given.
Seal seal_file(const std::filesystem::path& file, std::string digest = "");

// The record of the files that strain has written in an output folder, checkpoints aside. A file is entered,
// and the ledger saved, before it gets its name. So whenever a process dies, strain can show which files are
// its own. strain-checkpoint(5) describes the format.
class Ledger {
 public:
  enum class Author {
    kNobody,  // there is no such file
    kStrain,
    kEditor,  // strain wrote a file of this name, and someone has changed or replaced it
    kOther,
  };

  // Writes nothing. For a folder from before there were ledgers, it finds out what it can from the files.
  explicit Ledger(std::filesystem::path folder);

  // 16 hexadecimal digits that name the folder's run. They last once the ledger has been saved.
  const std::string& run_id() const { return run_id_; }

  Author author_of(const std::string& name) const;

  // A log keeps changing, so it has no seal and is known by how it begins.
  void enter_log(const std::string& name);

  // Earlier entries of that name stay, for as long as either file may be there.
  void enter(const std::string& name, Seal seal);

  void forget(const std::string& name);

  // Atomically and durably.
  void save();

 private:
  void read();

  std::filesystem::path folder_;
  std::string run_id_;
  std::multimap<std::string, std::optional<Seal>> entries_;
  std::set<std::string> unsealed_;  // found in a folder that had no ledger; save() seals them
};

}  // namespace strain
