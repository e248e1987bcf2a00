#include "runtime/error.h"
#include "trainer/cli/commands.h"

namespace strain {

void download(Job& /*job*/, const DownloadFlags& /*flags*/) {
  throw Error("strain download is not built yet.");
}

}  // namespace strain
