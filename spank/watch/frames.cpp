#include "spank/watch/frames.h"

#include <algorithm>
#include <array>

namespace strain::spank::watch {
namespace {

constexpr std::array kCollectiveFiles{
    "torch/distributed/distributed_c10d.py", "torch/distributed/c10d_logger.py",
    "torch/distributed/_functional_collectives.py", "torch/distributed/rendezvous.py"};
// These names mean a wait in any library. Names such as `reduce` and `gather` have other meanings too.
constexpr std::array kWaitFunctions{"all_reduce",  "allreduce",        "all_gather",     "allgather",
                                    "all_to_all",  "alltoall",         "reduce_scatter", "barrier",
                                    "synchronize", "block_until_ready"};
constexpr std::array kWaitLibraries{"libcuda.so",  "libcudart", "libnccl",    "librccl",
                                    "libamdhip64", "libmpi",    "libopen-pal"};
// py-spy names a frame's source file instead of its library if that has debug information.
constexpr std::array kWaitSymbols{"cudaStreamSynchronize",
                                  "cudaDeviceSynchronize",
                                  "cudaEventSynchronize",
                                  "ncclGroupEnd",
                                  "MPI_",
                                  "PMPI_"};

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool contains_any(std::string_view text, const auto& parts) {
  return std::ranges::any_of(parts, [&](const char* part) { return contains(text, part); });
}

bool starts_with_any(std::string_view text, const auto& prefixes) {
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return text.starts_with(prefix); });
}

// Python 3.11 and later qualify a method with its class.
std::string unqualified(const std::string& function) { return function.substr(function.rfind('.') + 1); }

bool is_python_frame(const Frame& frame) {
  return contains(frame.place, ".py:") || frame.place.starts_with('<');
}

bool holds_number(std::string_view variable) {
  const size_t colon = variable.find(": ");
  return colon != std::string_view::npos &&
         variable.find_first_not_of("0123456789.e+-", colon + 2) == variable.npos;
}

}  // namespace

Frame Frame::parse(std::string_view text) {
  const size_t open = text.find(" (");
  if (open == std::string_view::npos || !text.ends_with(')')) return {std::string(text), "?"};
  return {std::string(text.substr(0, open)), std::string(text.substr(open + 2, text.size() - open - 3))};
}

bool Frame::is_users() const {
  return !contains_any(place, std::array{"-packages/", "lib/python3", "lib64/python3", "<frozen "});
}

// A thread starts with a line such as `Thread 123 (idle): "MainThread"`. Its frames are indented by four
// spaces, and their variables by more.
std::vector<Thread> parse_dump(std::string_view text, int pid) {
  std::vector<Thread> threads;
  size_t main = 0;
  for (const std::string& line : split(text, "\n")) {
    const size_t indent = line.find_first_not_of(' ');
    if (line.starts_with("Thread ")) {
      const Words quoted = split(line, "\"");
      const std::string name = quoted.size() > 1 ? quoted[1] : "";
      if (name == "MainThread" || line.starts_with("Thread " + std::to_string(pid) + " "))
        main = threads.size();
      threads.push_back({.name = name});
    } else if (threads.empty() || indent == std::string::npos) {
      continue;
    } else if (indent == 4) {
      threads.back().frames.push_back(Frame::parse(line.substr(indent)));
    } else if (indent > 4 && holds_number(line)) {
      threads.back().numbers.push_back(line.substr(indent));
    }
  }
  if (!threads.empty()) std::swap(threads[0], threads[main]);
  return threads;
}

// Each distinct stack is a line of the form "thread (ID): NAME;FRAME;FRAME COUNT".
bool shows_one_stack(std::string_view text, int pid) {
  Words stacks = split(text, "\n");
  std::erase_if(stacks, [](const std::string& line) { return !line.starts_with("thread ("); });
  const std::string own_id = "thread (" + std::to_string(pid) + ")";
  const auto is_main = [&](const std::string& line) {
    return line.starts_with(own_id) || contains(line, "): MainThread;");
  };
  // Before Python 3.11 the id is not the kernel's, and a program without `threading` has no thread names.
  return stacks.size() == 1 || std::ranges::count_if(stacks, is_main) == 1;
}

std::string python_wait(const Frames& frames) {
  std::string called;  // the outermost function of torch.distributed, which is the one that the user knows
  for (const Frame& frame : frames) {
    if (!contains_any(frame.place, kCollectiveFiles)) break;
    if (!contains(frame.place, "c10d_logger")) called = unqualified(frame.function);
  }
  if (!called.empty() || frames.empty()) return called;
  const std::string innermost = unqualified(frames[0].function);
  return std::ranges::count(kWaitFunctions, innermost) > 0 ? innermost : "";
}

std::string native_wait(const Frames& frames) {
  std::string called;
  for (const Frame& frame : frames) {
    if (is_python_frame(frame)) break;
    // The thread that calls backward() waits here for the threads that drive the GPUs.
    if (contains(frame.function, "torch::autograd::ReadyQueue::pop")) return "backward";
    if (frame.function.starts_with("c10d::") &&
        contains_any(frame.function, std::array{"::wait", "finalize_backward"}))
      return "a collective";
    const std::string library = frame.place.substr(frame.place.rfind('/') + 1);
    if (starts_with_any(frame.function, kWaitSymbols) || starts_with_any(library, kWaitLibraries))
      called = frame.function.starts_with("0x") ? library : frame.function;
  }
  return called.empty() && !frames.empty() && frames[0].place == "[vdso]" ? std::string(kPollsClock) : called;
}

bool can_wait_natively(std::string_view maps) {
  return contains_any(maps, kWaitLibraries) || contains(maps, "libtorch_cpu");
}

}  // namespace strain::spank::watch
