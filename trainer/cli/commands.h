// The commands of the strain program. Every rank of `job` runs the command.
#pragma once

#include "runtime/job.h"
#include "trainer/config/flags.h"

namespace strain {

// Returns the exit status.
int train(Job& job, const TrainFlags& flags);
void plan(Job& job, const PlanFlags& flags);
void preview(Job& job, const PreviewFlags& flags);
void evaluate(Job& job, const EvaluateFlags& flags);
void generate(Job& job, const GenerateFlags& flags);
void export_model(Job& job, const ExportFlags& flags);
void download(Job& job, const DownloadFlags& flags);
void run_selftest(Job& job, const SelftestFlags& flags);
void tokenize(Job& job, const TokenizeFlags& flags);

}  // namespace strain
