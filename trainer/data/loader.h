#pragma once

#include <map>
#include <memory>
#include <string>

#include "runtime/job.h"
#include "trainer/data/cache/token_cache.h"
#include "trainer/data/split.h"
#include "trainer/io/notify.h"

namespace strain {

// Gives every rank the token file of a split. The first rank tokenizes the data, unless the cache has it. A
// node that cannot see the result tokenizes the data again for itself.
class SplitLoader {
 public:
  // Every rank must construct a loader and make the same calls, outside Job::together.
  SplitLoader(Job& job, const DataFlags& flags, const std::filesystem::path& default_cache, Notify notify);

  std::unique_ptr<TokenFile> load(const DataSplit& split);

  // Returns the number of records in the split's files. The first rank counts them, unless the cache has the
  // number.
  int64_t count_records(const DataSplit& split);

 private:
  std::unique_ptr<TokenFile> find_or_build(const DataSplit& split, const std::string& stamp);

  Job& job_;
  bool overwrites_;
  Notify notify_;
  TokenCache cache_;
  Workers workers_;
  // Maps a split's stamp, which is made without reading its files, to its cache key, which is a digest of
  // their contents.
  std::map<std::string, std::string> keys_;
  std::vector<std::string> trusted_;  // the serials of the files that some rank has built or verified
};

}  // namespace strain
