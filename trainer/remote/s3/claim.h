#pragma once

#include <map>
#include <string>
#include <vector>

#include "trainer/remote/s3/ownership.h"

namespace strain::remote {

// A run's sole right to upload to a prefix, held as an object there. Each run writes a claim under its own
// name and then lists the prefix, and goes on only if it sees no other. Of two runs, the one that lists later
// sees the other's, so this needs no conditional writes, which some servers ignore.
class Claim {
 public:
  Claim(Prefix& prefix, const Destination& destination);

  // A start decides what the run may replace. By the time of the upload, it can only lose that right.
  enum class Moment { kStart, kUpload };

  // Makes or renews the claim, and returns the objects that the upload will replace or remove. If it throws,
  // it leaves no new claim.
  std::map<std::string, StoredObject> take(Moment moment, const Say& say);

  // Throws if someone has removed the claim or taken it over.
  void check() const;

  void release() const;

 private:
  struct Rival {
    std::string name;
    std::string run;    // its tag
    std::string place;  // the folder that its run writes, or what its export reads
    std::string description;
  };

  std::map<std::string, StoredObject> contend(Moment moment, const Say& say);
  std::vector<Rival> read_claims();
  [[noreturn]] void refuse(const std::vector<Rival>& rivals) const;
  void write(const std::map<std::string, StoredObject>& replaced);

  Prefix& prefix_;
  const Destination& destination_;
  std::string place_;
  std::string name_;  // also of the place, since a copy of an output folder has the same run id
  ReplaceRights rights_;
  bool is_written_ = false;  // by this object
  bool is_new_ = false;      // no earlier start of the run left it
};

}  // namespace strain::remote
