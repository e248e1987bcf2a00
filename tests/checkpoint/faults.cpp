// A library for LD_PRELOAD that injects a fault just before one of a job's system calls on a file. The
// environment variable FAULT describes it:
//
//     FOLDER RANK CALL TEXT COUNT ACTION NUMBER VICTIM
//
// The fault fires at rank RANK's COUNTth CALL on a path that contains TEXT, or at start-up if CALL is
// "start". It creates the file FOLDER/fired. If ACTION is "sleep", the call is then delayed by NUMBER ms.
// Otherwise ACTION is a signal's number, and rank VICTIM (-1 for every rank) gets it NUMBER ms later.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

namespace {

struct Fault {
  std::string folder, call, text, action;
  int rank = -1, count = 0, milliseconds = 0, victim = 0;
  std::atomic<int> seen = 0;
};

// This is set only on the fault's rank. It is never freed, since system calls continue during exit.
Fault* fault = nullptr;

void send_signal() {
  for (int rank = 0;; ++rank) {
    pid_t pid = 0;
    if (!(std::ifstream(fault->folder + "/pid" + std::to_string(rank)) >> pid)) break;
    if (rank != fault->rank && (fault->victim == rank || fault->victim == -1))
      kill(pid, std::stoi(fault->action));
  }
  if (fault->victim == fault->rank || fault->victim == -1) kill(getpid(), std::stoi(fault->action));
}

void fire() {
  const auto wait = [] { std::this_thread::sleep_for(std::chrono::milliseconds(fault->milliseconds)); };
  std::ofstream(fault->folder + "/fired").close();
  if (fault->action == "sleep") return wait();
  if (fault->milliseconds == 0) return send_signal();
  std::thread([wait] {
    wait();
    send_signal();
  }).detach();
}

void notice(const char* call, const std::string& path) {
  if (fault != nullptr && fault->call == call && path.find(fault->text) != std::string::npos &&
      ++fault->seen == fault->count)
    fire();
}

void notice(const char* call, int descriptor) {
  if (fault == nullptr || fault->call != call) return;
  std::error_code closed;
  notice(call, std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), closed));
}

[[gnu::constructor]] void arm() {
  const char* words = std::getenv("FAULT");
  if (words == nullptr) return;
  const char* given_rank = std::getenv("PMIX_RANK");
  const int rank = given_rank == nullptr ? 0 : std::atoi(given_rank);
  auto* parsed = new Fault;
  std::istringstream(words) >> parsed->folder >> parsed->rank >> parsed->call >> parsed->text >>
      parsed->count >> parsed->action >> parsed->milliseconds >> parsed->victim;
  unsetenv("FAULT");  // child processes must not inherit it
  std::ofstream(parsed->folder + "/pid" + std::to_string(rank)) << getpid();
  if (parsed->rank == rank) fault = parsed;
  notice("start", parsed->text);
}

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t count) {
  notice("write", descriptor);
  return REAL(write)(descriptor, bytes, count);
}

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  notice("pwrite", descriptor);
  return REAL(pwrite)(descriptor, bytes, count, offset);
}

ssize_t pread(int descriptor, void* bytes, size_t count, off_t offset) {
  notice("pread", descriptor);
  return REAL(pread)(descriptor, bytes, count, offset);
}

int fsync(int descriptor) {
  notice("fsync", descriptor);
  return REAL(fsync)(descriptor);
}

int rename(const char* from, const char* to) noexcept {
  notice("rename", to);
  return REAL(rename)(from, to);
}

int unlink(const char* path) noexcept {
  notice("unlink", path);
  return REAL(unlink)(path);
}

int rmdir(const char* path) noexcept {
  notice("rmdir", path);
  return REAL(rmdir)(path);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
