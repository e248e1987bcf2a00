#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/job.h"
#include "trainer/data/cache/token_cache.h"
#include "trainer/data/split.h"

namespace strain {

// Gives every rank a split's token file. The first rank tokenizes it for the job, unless the cache has it; a
// node that cannot see the result does so again for itself.
class SplitLoader {
 public:
  using Say = std::function<void(std::string_view)>;

  // Every rank must make one and call load(), outside Job::together.
  SplitLoader(Job& job, const DataFlags& flags, const std::filesystem::path& default_cache, Say say);

  std::unique_ptr<TokenFile> load(const Split& split);

 private:
  std::unique_ptr<TokenFile> find_or_build(const Split& split, const std::string& mark);

  Job& job_;
  bool overwrites_;
  Say say_;
  TokenCache cache_;
  Workers workers_;
  std::map<std::string, std::string> keys_;  // by a split's mark, which takes no reading of its files
  std::vector<std::string> trusted_;         // the serials of files that a rank has built or checked
};

}  // namespace strain
