// Records when each kernel and copy ran on a real GPU. CUDA loads this library into any program that has its
// path in CUDA_INJECTION64_PATH, and it writes to the file that KERNEL_TIMES names.
//
// Each line has the start and the end in nanoseconds since the epoch, the stream, and the name.
#include <cupti.h>
#include <cxxabi.h>

#include <cstdlib>
#include <fstream>
#include <memory>
#include <mutex>
#include <string>

namespace {

constexpr size_t kBufferBytes = 4 << 20;

std::ofstream file;
std::mutex file_mutex;

std::string demangled(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                         std::free);
  return text ? text.get() : name;
}

template <class Record>
void write(const Record& record, const std::string& name) {
  file << record.start << ' ' << record.end << ' ' << record.streamId << ' ' << name << '\n';
}

void write_any(const CUpti_Activity* record) {
  if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel9*>(record);
    write(kernel, demangled(kernel.name));
  } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    const auto& copy = *reinterpret_cast<const CUpti_ActivityMemcpy5*>(record);
    write(copy, copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD   ? "upload"
                : copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? "download"
                                                                   : "copy");
  } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    write(*reinterpret_cast<const CUpti_ActivityMemset4*>(record), "memset");
  }
}

void lend_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = new uint8_t[kBufferBytes];
  *bytes = kBufferBytes;
  *most_records = 0;  // as many as fit
}

void write_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used_bytes) {
  const std::scoped_lock lock(file_mutex);
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, used_bytes, &record) == CUPTI_SUCCESS) write_any(record);
  file.flush();
  delete[] buffer;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): CUDA calls the function by this name.
extern "C" int InitializeInjection() {
  const char* path = std::getenv("KERNEL_TIMES");
  if (path == nullptr) return 0;
  file.open(path);
  cuptiActivityRegisterCallbacks(lend_buffer, write_buffer);
  for (const CUpti_ActivityKind kind :
       {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET})
    cuptiActivityEnable(kind);
  return std::atexit([] { cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); }) == 0 ? 1 : 0;
}
