#include <unistd.h>

#include <cmath>
#include <csignal>
#include <exception>

#include "trainer/cli/commands.h"
#include "trainer/pretrained/borrowed_template.h"
#include "trainer/report/console.h"
#include "trainer/run/abort_on_failure.h"
#include "trainer/run/libtorch.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

int run(Job& job, const Flags& flags) {
  if (const auto* given = std::get_if<TrainFlags>(&flags)) return train(job, *given);
  if (const auto* given = std::get_if<PlanFlags>(&flags)) plan(job, *given);
  if (const auto* given = std::get_if<PreviewFlags>(&flags)) preview(job, *given);
  if (const auto* given = std::get_if<EvaluateFlags>(&flags)) evaluate(job, *given);
  if (const auto* given = std::get_if<GenerateFlags>(&flags)) generate(job, *given);
  if (const auto* given = std::get_if<ExportFlags>(&flags)) export_model(job, *given);
  if (const auto* given = std::get_if<DownloadFlags>(&flags)) download(job, *given);
  if (const auto* given = std::get_if<TokenizeFlags>(&flags)) tokenize(job, *given);
  if (const auto* given = std::get_if<SelftestFlags>(&flags)) run_selftest(job, *given);
  if (const auto* printout = std::get_if<Printout>(&flags)) write_output(printout->text);
  return 0;
}

std::unique_ptr<Job> join(const ModelFlags& flags) {
  if (!flags.ddp_timeout) return join_job();
  return join_job(Timeouts::of(std::chrono::milliseconds(std::llround(1000 * *flags.ddp_timeout))));
}

std::unique_ptr<Job> job_for(const Flags& flags) {
  if (const auto* given = std::get_if<TrainFlags>(&flags)) return join(given->model);
  if (const auto* given = std::get_if<EvaluateFlags>(&flags)) return join(given->model);
  if (const auto* given = std::get_if<GenerateFlags>(&flags); given && !given->batch.input_file.empty())
    return join(given->model);
  // The short timeout lets a self-test give its verdict soon even if a rank hangs.
  if (std::holds_alternative<SelftestFlags>(flags)) return join_job(Timeouts::of(std::chrono::minutes(1)));
  return single_rank_job();
}

int run(int argc, const char* const* argv) {
  // A mistake in the flags waits until the ranks have met, so that only one of them reports it.
  Flags flags;
  std::exception_ptr mistake;
  try {
    flags = parse_flags(argc, argv, rules_of_all_tasks());
  } catch (const std::exception&) {
    mistake = std::current_exception();
  }
  const auto* training = std::get_if<TrainFlags>(&flags);
  if (training != nullptr && training->engine.full_determinism) require_determinism();
  const std::unique_ptr<Job> job = mistake ? join_job() : job_for(flags);
  return abort_on_failure(*job, [&] {
    job->together([&] {
      if (mistake) std::rethrow_exception(mistake);
    });
    return run(*job, with_borrowed_template(*job, flags));
  });
}

// CUDA's exit handlers can block on a GPU that hangs, and the job's watchdog has stopped before they run. So
// an alarm ends the process if they do.
int exit_status_of_failure() {
  std::signal(SIGALRM, [](int) { _exit(1); });
  alarm(10);
  return 1;
}

}  // namespace
}  // namespace strain

int main(int argc, char** argv) {
  strain::set_libtorch_defaults();
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size then gives an error with a message
  try {
    return strain::run(argc, argv);
  } catch (const strain::JobFailed&) {
    return strain::exit_status_of_failure();
  } catch (const std::exception& error) {
    strain::print_error(error.what());
    return strain::exit_status_of_failure();
  }
}
