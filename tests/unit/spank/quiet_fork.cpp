// Only the sanitized plugin includes this file. GCC's ASan does not take its allocator's locks around fork(),
// so a task hangs forever if slurmstepd forks it while another thread is allocating. This file makes fork()
// wait until all other threads are asleep.
#include <pthread.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace {

bool other_threads_sleep() {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(thread.path() / "stat"), status);
    const size_t name_end = status.rfind(')');
    const bool is_awake = name_end != std::string::npos && status.compare(name_end, 3, ") S") != 0;
    if (is_awake && thread.path().filename() != std::to_string(gettid())) return false;
  }
  return true;
}

void wait_for_quiet() {
  for (int tries = 0; tries < 5000 && !other_threads_sleep(); ++tries) usleep(1000);
}

[[gnu::constructor]] void quieten_forks() { pthread_atfork(wait_for_quiet, nullptr, nullptr); }

}  // namespace
