#include "trainer/export/export.h"

#include "trainer/cli/commands.h"
#include "trainer/report/console.h"

namespace strain {

void export_model(Job& job, const ExportFlags& flags) {
  const std::string summary = export_checkpoint(job, flags);
  Console(job).say("exported   {}: {}", flags.out, summary);
}

}  // namespace strain
