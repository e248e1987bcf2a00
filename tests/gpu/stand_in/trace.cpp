#include "tests/gpu/stand_in/trace.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/regions.h"

namespace stand_in {
namespace {

thread_local std::vector<Uses> operators;
thread_local size_t work_count = 0, kernel_count = 0, copy_count = 0;
std::atomic<size_t> ended_steps = 0;
void (*at_beginning)() = nullptr;

bool has_begun() {
  static const size_t untraced_steps = setting("DRY_CUDA_TRACE_AFTER", 0);
  return ended_steps >= untraced_steps;
}

FILE* trace_file() {
  if (!has_begun()) return nullptr;
  static const char* name = std::getenv("DRY_CUDA_TRACE");
  static FILE* file = name == nullptr ? nullptr : std::fopen(name, "we");
  return file;
}

}  // namespace

void trace(cudaStream_t stream, std::string_view kind, std::string_view name, const Uses& uses) {
  if (!uses.empty()) ++work_count;
  if (kind == "kernel" || kind == "opaque") ++kernel_count;
  if (kind == "copy") ++copy_count;
  if (trace_file() == nullptr) return;
  std::string line = std::to_string(gettid() == getpid() ? 0 : gettid()) + " " + number(stream);
  line.append(" ").append(kind).append(" ").append(name);
  for (const auto& [start, bytes, writes] : uses) {
    if (bytes == 0) continue;
    line += writes ? " w " : " r ";
    line += on_device(start) ? "device " : is_pinned(start) ? "pinned " : "pageable ";
    line += number(start) + " " + std::to_string(bytes);
  }
  std::fputs((line + "\n").c_str(), trace_file());
}

void enter_operator(Uses tensors) { operators.push_back(std::move(tensors)); }
void leave_operator() { operators.pop_back(); }

void trace_operator_kernel(cudaStream_t stream, std::string_view name) {
  operators.empty() ? trace(stream, "opaque", name) : trace(stream, "kernel", name, operators.back());
}

void trace_step() {
  const size_t step = ++ended_steps;
  if (trace_file() == nullptr) return;
  if (at_beginning != nullptr) std::exchange(at_beginning, nullptr)();
  trace(nullptr, "step", std::to_string(step));
  std::fflush(trace_file());
}

void when_trace_begins(void (*start)()) {
  if (has_begun()) return start();
  at_beginning = start;
}

size_t issued() { return work_count; }
size_t launched() { return kernel_count + copy_count; }
bool has_launched_kernels() { return kernel_count > 0; }

}  // namespace stand_in
