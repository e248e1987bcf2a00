#include "runtime/error.h"
#include "trainer/cli/commands.h"

namespace strain {

void export_model(Job& /*job*/, const ExportFlags& /*flags*/) {
  throw Error("strain export is not built yet.");
}

}  // namespace strain
