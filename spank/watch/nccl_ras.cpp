#include "spank/watch/nccl_ras.h"

#include <netinet/in.h>
#include <poll.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <set>

#include "spank/base/due_time.h"
#include "spank/base/local_socket.h"
#include "spank/watch/process_table.h"

namespace strain::spank::watch {
namespace {

constexpr int kDefaultRasPort = 28028;
// The service waits for silent processes for the time that we name, and then for one second more.
constexpr std::string_view kRasRequest = "TIMEOUT 1\nVERBOSE STATUS\n";
constexpr std::chrono::seconds kRasTimeout(3);
constexpr size_t kLongestReport = 1 << 20, kMostVerdictLines = 24;

std::set<std::string> open_files(pid_t pid) {
  std::set<std::string> files;
  for (const int descriptor : numbered_entries(proc_path(pid, "fd"))) {
    std::error_code closed;
    files.insert(std::filesystem::read_symlink(proc_path(pid, "fd/" + std::to_string(descriptor)), closed));
  }
  return files;
}

// Returns the address on which the process listens on this port. Its family is 0 if there is none.
sockaddr_storage find_listener(pid_t pid, int port) {
  constexpr size_t kLocal = 1, kState = 3, kInode = 9, kWordDigits = 8;
  constexpr const char* kListening = "0A";
  const std::set<std::string> files = open_files(pid);
  sockaddr_storage address{};
  for (const bool is_v6 : {false, true}) {
    for (const std::string& line :
         split(read_file(is_v6 ? "/proc/net/tcp6" : "/proc/net/tcp").value_or(""), "\n")) {
      const Words fields = split(line, " ");
      if (fields.size() <= kInode || fields[kState] != kListening) continue;
      // The address is printed as 32-bit words in hexadecimal, followed by a colon and the port.
      const Words local = split(fields[kLocal], ":");
      if (std::stoi(local.at(1), nullptr, 16) != port || !files.contains("socket:[" + fields[kInode] + "]"))
        continue;
      std::array<uint32_t, 4> words{};
      for (size_t i = 0; i < local[0].size() / kWordDigits; ++i)
        words.at(i) = std::stoul(local[0].substr(i * kWordDigits, kWordDigits), nullptr, 16);
      const sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {words[0]}};
      sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
      std::memcpy(&v6.sin6_addr, words.data(), sizeof v6.sin6_addr);
      is_v6 ? std::memcpy(&address, &v6, sizeof v6) : std::memcpy(&address, &v4, sizeof v4);
      return address;
    }
  }
  return address;
}

}  // namespace

std::optional<Words> ask_nccl(pid_t pid) {
  const std::string chosen = environment_of(pid).get("NCCL_RAS_ADDR");
  const sockaddr_storage address =
      find_listener(pid, to_number(chosen.substr(chosen.rfind(':') + 1)).value_or(kDefaultRasPort));
  if (address.ss_family == 0) return std::nullopt;
  const Descriptor service(socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  limit_wait(service, SO_SNDTIMEO, 1);
  if (connect(service.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return Words();
  send(service.get(), kRasRequest.data(), kRasRequest.size(), MSG_NOSIGNAL);
  const auto deadline = Clock::now() + kRasTimeout;
  std::string report;
  for (pollfd readable{service.get(), POLLIN};
       report.size() < kLongestReport && poll(&readable, 1, milliseconds_until(deadline)) == 1;) {
    std::array<char, 4096> bytes{};
    const ssize_t size = recv(service.get(), bytes.data(), bytes.size(), 0);
    if (size <= 0) break;
    report.append(bytes.data(), size);
  }
  return nccl_verdict(report);
}

// The report ends with the sections "Errors" and "Warnings". Each heading is underlined.
Words nccl_verdict(std::string_view report) {
  const size_t start = report.find("\nErrors\n=");
  if (start == std::string_view::npos) return {};
  Words lines = split(report.substr(start), "\n");
  std::erase_if(lines, [](const std::string& line) {
    return line == "Errors" || line == "Warnings" || line.find_first_not_of("= ") == std::string::npos;
  });
  if (lines.empty()) return {"no errors and no warnings"};
  if (lines.size() > kMostVerdictLines) {
    lines[kMostVerdictLines] =
        "and " + count_of(lines.size() - kMostVerdictLines, "more line") + ", which ncclras prints";
    lines.resize(kMostVerdictLines + 1);
  }
  return lines;
}

}  // namespace strain::spank::watch
