#pragma once

#include <map>
#include <string>
#include <vector>

#include "trainer/remote/s3/ownership.h"

namespace strain::remote {

// A lock on an upload's prefix, stored as an object under that prefix. Each run writes a claim under its own
// name, then lists the prefix, and continues only if it sees no other claim. Of two runs, the one that lists
// later sees the other's claim. So this needs no conditional writes, which some servers ignore.
class Claim {
 public:
  Claim(Prefix& prefix, const Destination& destination);

  // The start of a run decides what it may replace. The check at the upload can only narrow that.
  enum class Moment { kStart, kUpload };

  // Makes or renews the claim, and returns the objects that the upload will replace or remove. If it throws,
  // it leaves no new claim behind.
  std::map<std::string, StoredObject> take(Moment moment, const Notify& notify);

  // Throws if someone has removed the claim or taken it over.
  void check() const;

  void release() const;

 private:
  // Another run's claim.
  struct Rival {
    std::string name;
    std::string run;    // the tag of its run
    std::string place;  // the folder that its run writes, or what its export reads
    std::string description;
  };

  std::map<std::string, StoredObject> contend(Moment moment, const Notify& notify);
  std::vector<Rival> read_claims();
  [[noreturn]] void refuse(const std::vector<Rival>& rivals) const;
  void write(const std::map<std::string, StoredObject>& replaced);

  Prefix& prefix_;
  const Destination& destination_;
  std::string place_;
  std::string name_;  // hashes the place too, since a copy of an output folder has the same run id
  ReplaceRights rights_;
  bool is_written_ = false;  // whether this object has written the claim
  bool is_new_ = false;      // whether no earlier start of the run had left the claim
};

}  // namespace strain::remote
