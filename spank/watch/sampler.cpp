#include "spank/watch/sampler.h"

#include <unistd.h>

#include "spank/watch/process_table.h"
#include "spank/watch/tool.h"

namespace strain::spank::watch {
namespace {

// py-spy needs less than a second of CPU time, but may have to share its core with many others. So it is
// given up early only when it stands still, as it does if the process's memory is locked.
constexpr std::chrono::seconds kStandstillTime(2), kSamplerTimeout(20);

// A thread that is found reading the clock this many times in a row does little else.
constexpr int kNativeAttempts = 4;

constexpr const char* kNoSampler =
    "py-spy is not on the job's PATH, so Python's stacks cannot be read; `pip install py-spy` installs it";

std::string find_py_spy(const std::string& path) {
  for (const std::string& folder : split(path, ":")) {
    std::string program = folder + "/py-spy";
    if (folder.starts_with('/') && access(program.c_str(), X_OK) == 0) return program;
  }
  return "";
}

void await_samplers(std::list<Tool>& tools, std::chrono::seconds expected) {
  const auto give_up_at = Clock::now() + expected + kSamplerTimeout;
  int64_t ticks_before = 0;
  for (auto check_at = Clock::now() + expected + kStandstillTime; check_at < give_up_at;
       check_at = Clock::now() + kStandstillTime) {
    while (Tool::read_some(tools, check_at)) {
    }
    int64_t ticks = 0;
    bool runnable = false;
    for (const Tool& tool : tools) {
      const Process process = tool.has_ended() ? Process() : read_process(tool.pid()).value_or(Process());
      ticks += process.cpu_ticks;
      runnable = runnable || process.state == 'R';
    }
    if (std::exchange(ticks_before, ticks) == ticks && !runnable) return;
  }
}

std::string ptrace_remedy() {
  const std::string scope = read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0").substr(0, 1);
  const std::string denied = "ptrace is denied, so Python's stacks cannot be read; ";
  if (scope == "1") {
    return denied +
           "with kernel.yama.ptrace_scope=1, start the step with --deepspeed or `strainctl exec`, and add to "
           "PYTHONPATH rather than replace it";
  }
  if (scope != "0")
    return denied + "ask your admin to lower kernel.yama.ptrace_scope from " + scope + " to 1";
  return denied + "the program must not be setuid or undumpable, and no security profile may forbid ptrace";
}

bool shows_denial(const std::string& output) {
  return std::ranges::any_of(std::array{"Permission Denied", "Permission denied", "Operation not permitted"},
                             [&](const char* sign) { return output.find(sign) != std::string::npos; });
}

std::string describe_failure(const std::string& output) {
  if (output == kNoSampler) return output;
  if (shows_denial(output)) return ptrace_remedy();
  const Words lines = split(output, "\n");
  if (lines.empty())
    return "py-spy did not finish, as happens when a process's memory is locked in the kernel";
  return "py-spy failed with " + quote(lines[0]) + "; a newer py-spy may know this Python";
}

}  // namespace

bool runs_python(pid_t pid) {
  if (read_process(pid).value_or(Process()).name.starts_with("python")) return true;
  for (const std::string& line : split(read_memory_file(pid, "maps").value_or(""), "\n")) {
    const std::string file = line.substr(line.rfind('/') + 1);
    if (file.starts_with("python") || file.starts_with("libpython")) return true;
  }
  return false;
}

// Under Yama, a Python process can be read only once it has started up, so one denial means nothing.
void Sampler::note_denial(pid_t pid) {
  constexpr std::chrono::seconds kStartTime(20);
  if (std::exchange(denied_, pid) != pid) denied_at_ = Clock::now();
  if (Clock::now() - denied_at_ > kStartTime) obstacle_ = ptrace_remedy();
}

// Returns py-spy's output for each process, which is "" if it did not finish.
Words Sampler::run(const Words& arguments, const std::vector<pid_t>& pids, std::chrono::seconds time) {
  if (pids.empty()) return {};
  if (program_.empty()) program_ = find_py_spy(path_);
  if (program_.empty()) program_ = find_py_spy(environment_of(pids[0]).get("PATH"));
  Words outputs(pids.size(), kNoSampler);
  if (program_.empty()) {
    obstacle_ = kNoSampler;
    return outputs;
  }
  std::list<Tool> tools;
  for (const pid_t pid : pids) {
    Words command{program_};
    command.insert(command.end(), arguments.begin(), arguments.end());
    command.push_back("--pid=" + std::to_string(pid));
    tools.emplace_back(std::move(command), Words());
  }
  await_samplers(tools, time);
  auto output = outputs.begin();
  for (const Tool& tool : tools) {
    if (!tool.succeeded() && shows_denial(tool.output)) note_denial(pids[output - outputs.begin()]);
    *output++ = tool.has_ended() ? tool.output : "";
    cost_ += tool.cpu_time();
  }
  return outputs;
}

std::vector<Sample> Sampler::dump(const Words& options, const std::vector<pid_t>& pids) {
  Words arguments{"dump", "--full-filenames"};
  arguments.insert(arguments.end(), options.begin(), options.end());
  const Words outputs = run(arguments, pids);
  std::vector<Sample> samples(pids.size());
  for (size_t i = 0; i < pids.size(); ++i) {
    samples[i].threads = parse_dump(outputs[i], pids[i]);
    if (samples[i].threads.empty()) samples[i].problem = describe_failure(outputs[i]);
  }
  return samples;
}

std::vector<Sample> Sampler::stacks(const std::vector<pid_t>& pids) {
  std::vector<Sample> samples = dump({"--nonblocking"}, pids);
  // A read can fail because the process changed its stack meanwhile.
  for (size_t i = 0; i < pids.size(); ++i) {
    if (samples[i].problem.starts_with("py-spy failed")) samples[i] = dump({"--nonblocking"}, {pids[i]})[0];
  }
  return samples;
}

std::vector<Sample> Sampler::stacks_with_numbers(const std::vector<pid_t>& pids) {
  return dump({"--nonblocking", "--locals"}, pids);
}

Words Sampler::native_waits(const std::vector<pid_t>& pids) {
  std::vector<pid_t> chosen;
  for (const pid_t pid : pids) {
    // py-spy cannot pause a process that is stopped already, or stuck in the kernel.
    const char state = read_process(pid).value_or(Process()).state;
    if ((state == 'R' || state == 'S') && can_wait_natively(read_memory_file(pid, "maps").value_or("")))
      chosen.push_back(pid);
  }
  Words waits(pids.size());
  for (int attempt = 0; attempt < kNativeAttempts && !chosen.empty(); ++attempt) {
    const std::vector<pid_t> sampled = std::exchange(chosen, {});
    const std::vector<Sample> samples = dump({"--native"}, sampled);
    for (size_t i = 0; i < sampled.size(); ++i) {
      std::string& wait = waits[std::ranges::find(pids, sampled[i]) - pids.begin()];
      wait = samples[i].threads.empty() ? "" : native_wait(samples[i].threads[0].frames);
      if (wait == kPollsClock) chosen.push_back(sampled[i]);
    }
  }
  return waits;
}

std::optional<pid_t> Sampler::find_moving(const std::vector<pid_t>& pids, std::chrono::seconds time,
                                          int rate) {
  const Words outputs =
      run({"record", "--nonblocking", "--idle", "--threads", "--format=raw", "--output=/dev/stdout",
           "--rate=" + std::to_string(rate), "--duration=" + std::to_string(time.count())},
          pids, time);
  for (size_t i = 0; i < pids.size(); ++i) {
    if (!shows_one_stack(outputs[i], pids[i])) return pids[i];
  }
  return std::nullopt;
}

}  // namespace strain::spank::watch
