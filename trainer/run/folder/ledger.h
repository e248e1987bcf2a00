#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace strain {

inline constexpr const char* kLedgerFile = "strain-files.json";

// Identifies a file's contents, to tell it from any other file of the same name.
struct FileFingerprint {
  int64_t bytes = 0;
  int64_t modified_ns = 0;  // if this and the size are unchanged, the digest need not be checked
  std::string digest;
};

// Reads the file to compute its digest, unless `digest` is given.
FileFingerprint fingerprint_file(const std::filesystem::path& file, std::string digest = "");

// The list of the files that strain has written in an output folder, apart from checkpoints. A file is
// entered, and the list saved, before the file gets its final name. So whenever the process dies, strain can
// still prove which files are its own. strain-checkpoint(5) describes the format.
class Ledger {
 public:
  enum class FileStatus {
    kAbsent,    // there is no such file
    kOurs,      // strain wrote it, and it has not changed
    kModified,  // strain wrote a file of this name, and someone has changed or replaced it
    kForeign,   // strain has no record of a file of this name
  };

  // Reads the list, and writes nothing. If the folder has no list, it infers what it can from the files.
  explicit Ledger(std::filesystem::path folder);

  // Returns 16 hexadecimal digits that identify the folder's run. They are permanent once save() has been
  // called.
  const std::string& run_id() const { return run_id_; }

  FileStatus status_of(const std::string& name) const;

  // A log keeps growing, so it has no digest and is recognized by its first bytes.
  void enter_log(const std::string& name);

  // Earlier entries of the same name stay, because either file may be in the folder until the rename is done.
  void enter(const std::string& name, FileFingerprint fingerprint);

  void forget(const std::string& name);

  // Writes the list atomically, and flushes it to disk.
  void save();

 private:
  void read();

  std::filesystem::path folder_;
  std::string run_id_;
  std::multimap<std::string, std::optional<FileFingerprint>> entries_;
  std::set<std::string> inferred_;  // inferred to be strain's; save() computes their digests
};

}  // namespace strain
