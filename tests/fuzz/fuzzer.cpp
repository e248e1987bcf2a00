// This is libFuzzer's entry point. It fuzzes the reader that STRAIN_FUZZ_READER names.
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/readers.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const char* const reader = std::getenv("STRAIN_FUZZ_READER");
  strain::test::refusal_of(reader == nullptr ? "" : reader, {reinterpret_cast<const char*>(bytes), size});
  return 0;
}
