#include "tests/gpu/stand_in/trace.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/regions.h"

namespace stand_in {
namespace {

thread_local std::vector<Uses> operators;
thread_local size_t work_count = 0;
thread_local bool launched = false;

FILE* trace_file() {
  static const char* name = std::getenv("DRY_CUDA_TRACE");
  static FILE* file = name == nullptr ? nullptr : std::fopen(name, "we");
  return file;
}

}  // namespace

void trace(cudaStream_t stream, std::string_view kind, std::string_view name, const Uses& uses) {
  if (!uses.empty()) ++work_count;
  launched = launched || kind == "kernel" || kind == "opaque";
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

size_t issued() { return work_count; }
bool has_launched_kernels() { return launched; }

}  // namespace stand_in
