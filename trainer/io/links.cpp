#include "trainer/io/links.h"

#include <algorithm>

#include "posix/environment.h"
#include "runtime/error.h"
#include "trainer/io/hexadecimal.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

bool follows_links() { return environment_variable("STRAIN_FOLLOW_LINKS") == "1"; }

// A hub cache names each blob by its SHA-1 or SHA-256. The author of a model cannot guess that name for one
// of the user's private files, so such a link is safe wherever the cache is.
bool is_blob(const fs::path& file) {
  const std::string name = file.filename();
  return is_hexadecimal(name, 40) || is_hexadecimal(name, 64);
}

}  // namespace

void require_inside(const fs::path& folder, const fs::path& name) {
  std::error_code absent;
  const fs::path target = fs::canonical(folder / name, absent);
  if (absent) return;
  const fs::path home = fs::canonical(folder / ".", absent);
  if (std::ranges::mismatch(home, target).in1 == home.end() || is_blob(target) || follows_links()) return;
  throw Error(
      "{}: it is a link that leads out of the model's folder, to {}. If you mean that to be read, copy it "
      "in, or set STRAIN_FOLLOW_LINKS=1.",
      (folder / name).string(), in_quotes(target.string()));
}

bool is_switched_name(const fs::path& path) {
  std::error_code no_link;
  return fs::read_symlink(path, no_link) == kSwitchLink / path.filename();
}

}  // namespace strain
