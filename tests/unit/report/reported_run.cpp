#include "tests/unit/report/reported_run.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

namespace strain::test {
namespace {

class NamedGpu : public Device {
 public:
  explicit NamedGpu(std::string name) : name_(std::move(name)) {}

  std::optional<int> cuda_ordinal() const override { return 0; }
  std::string description() const override { return name_; }
  std::string uuid() const override { return ""; }
  std::optional<int64_t> used_bytes() const override { return int64_t{25} << 29; }
  Stream& compute() override { std::abort(); }
  std::unique_ptr<Stream> make_stream() override { return nullptr; }
  std::shared_ptr<std::byte> allocate_pinned(int64_t /*bytes*/) override { return nullptr; }

 private:
  std::string name_;
};

// Points standard output and standard error at a file for as long as it exists.
class Redirection {
 public:
  explicit Redirection(const char* file) {
    std::fflush(stdout);
    const int descriptor = open(file, O_WRONLY | O_NOCTTY);
    dup2(descriptor, STDOUT_FILENO);
    dup2(descriptor, STDERR_FILENO);
    close(descriptor);
  }
  ~Redirection() {
    dup2(output_, STDOUT_FILENO);
    dup2(errors_, STDERR_FILENO);
    close(output_);
    close(errors_);
  }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;

 private:
  int output_ = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  int errors_ = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
};

}  // namespace

std::string oracle(const Command& arguments) {
  return run_ok(Command{python(), source_dir() / "tests/unit/report/oracle.py"} + arguments).out;
}

ReportedRun::ReportedRun() {
  std::filesystem::create_directory(out);
  for (const char* name : {"TERM", "TENSORBOARD_LOGGING_DIR", "SLURM_JOB_ID", "SLURM_RESTART_COUNT"})
    set(name, "");
}

ReportedRun::~ReportedRun() {
  for (const auto& [name, value] : saved_)
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
}

void ReportedRun::set(const char* name, const std::string& value) {
  const char* old = std::getenv(name);
  saved_.try_emplace(name, old == nullptr ? std::nullopt : std::optional<std::string>(old));
  value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
}

std::string ReportedRun::start(int64_t done, int64_t last) {
  const int terminal = terminal_width ? posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
  std::string file = scratch.write("printed", "");
  if (terminal_width) {
    const winsize size{.ws_col = static_cast<unsigned short>(*terminal_width)};
    ioctl(terminal, TIOCSWINSZ, &size);
    unlockpt(terminal);
    file = ptsname(terminal);
  }
  {
    const Redirection redirection(file.c_str());
    report(done, last);
  }
  if (!terminal_width) return contents(file);
  std::string printed;
  for (char byte = 0; read(terminal, &byte, 1) == 1;) printed += byte;
  close(terminal);
  return printed;
}

void ReportedRun::report(int64_t done, int64_t last) {
  const Console console(*single_rank_job());
  const std::unique_ptr<Device> device = gpu.empty() ? open_host_device() : std::make_unique<NamedGpu>(gpu);
  RunTotals totals = totals_[done];
  Reporter reporter(console, flags, settings, *device, {out, total_steps, 24, 2, totals, 10});
  const auto evaluate_if_due = [&] {
    if (eval_steps == 0 || totals.steps % eval_steps != 0) return;
    Scores scores{{"loss", 200.0 - static_cast<double>(totals.steps)}};
    scores.insert(scores.end(), more_scores.begin(), more_scores.end());
    reporter.evaluation(totals, scores, 2);
  };
  evaluate_if_due();
  for (int64_t step = done + 1; step <= last; ++step) {
    const auto count = static_cast<double>(step);
    StepRecord record{step, count / 4, 100 - count, 1e-4, 1.5, 1000, 6, step == done + 1 ? 10 : 0.5};
    record.flops = 0.4 * 0.5 * 2 * 312e12;
    if (before_step) before_step(console, record);
    totals.add(record);
    totals_[step] = totals;
    reporter.step(record, totals, step % logging_steps == 0);
    evaluate_if_due();
  }
  if (last == total_steps) reporter.finish(totals);
}

}  // namespace strain::test
