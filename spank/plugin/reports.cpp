#include "spank/plugin/reports.h"

#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "spank/plugin/slurm_api.h"

namespace strain::spank {
namespace {

// A datagram is TOKEN, TOPIC and TEXT, each on a line.
constexpr size_t kLongestReport = 1400;
constexpr int kConfirmationMs = 1000;

// Ranks that fail together get this long to say why and to exit with a status of their own.
constexpr int kSettleSeconds = 2;

// Returns -1 on failure.
int open_listening_socket(int& port) {
  for (const int family : {AF_INET6, AF_INET}) {
    const int listener = socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0) continue;
    const int no = 0;
    if (family == AF_INET6) setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
    // Zeroed, it is any address and any port in both families, which keep the port in the same place.
    sockaddr_in6 address{.sin6_family = static_cast<sa_family_t>(family)};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(listener, generic, size) == 0 && getsockname(listener, generic, &size) == 0) {
      port = ntohs(address.sin6_port);
      return listener;
    }
    close(listener);
  }
  return -1;
}

}  // namespace

bool send_report(const std::string& host, const ReportAddress& to, const std::string& topic,
                 const std::string& text) {
  // slurmstepd sends as root, so it sends nothing that the user worded, and to no privileged port.
  if (to.port < IPPORT_RESERVED || to.token.size() > 64 ||
      to.token.find_first_not_of("0123456789") != std::string::npos) {
    return false;
  }
  const std::string datagram = (to.token + "\n" + topic + "\n" + text).substr(0, kLongestReport);
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* srun = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(to.port).c_str(), &wanted, &srun) != 0) return false;
  pollfd sender{.fd = socket(srun->ai_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                .events = POLLIN};
  const bool confirmed =
      sendto(sender.fd, datagram.data(), datagram.size(), 0, srun->ai_addr, srun->ai_addrlen) > 0 &&
      poll(&sender, 1, kConfirmationMs) == 1;
  close(sender.fd);
  freeaddrinfo(srun);
  return confirmed;
}

ReportListener::ReportListener(int grace_seconds, std::function<void(int)> signal_step)
    : grace_seconds_(grace_seconds), signal_step_(std::move(signal_step)) {
  std::array<uint64_t, 2> secret{};
  if (getrandom(secret.data(), sizeof secret, 0) != sizeof secret) return;
  stop_ = eventfd(0, EFD_CLOEXEC);
  timer_ = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
  if (stop_ < 0 || timer_ < 0) return;
  address_.token = std::to_string(secret[0]) + std::to_string(secret[1]);
  socket_ = open_listening_socket(address_.port);
  // The thread inherits srun's mask, so srun's signals still go to the thread that waits for them.
  if (socket_ >= 0) thread_ = std::thread([this] { listen(); });
}

ReportListener::~ReportListener() {
  if (thread_.joinable()) {
    eventfd_write(stop_, 1);
    thread_.join();
  }
  for (const int descriptor : {socket_, stop_, timer_}) close(descriptor);
}

void ReportListener::listen() try {
  std::array<pollfd, 3> events{{{socket_, POLLIN}, {stop_, POLLIN}, {timer_, POLLIN}}};
  auto& [datagrams, stop, timer] = events;
  bool terminated = false;
  while (stop.revents == 0 && (poll(events.data(), events.size(), -1) >= 0 || errno == EINTR)) {
    while (receive()) {
    }
    uint64_t expirations = 0;
    if (timer.revents == 0 || stop.revents != 0 || read(timer_, &expirations, sizeof expirations) < 0)
      continue;
    signal_step_(terminated ? SIGKILL : SIGTERM);
    if (!std::exchange(terminated, true)) start_timer(grace_seconds_);
  }
} catch (const std::exception& error) {
  slurm_error("strain: %s", error.what());
}

bool ReportListener::receive() {
  std::array<char, kLongestReport> bytes{};
  sockaddr_storage sender{};
  socklen_t sender_size = sizeof sender;
  auto* generic = reinterpret_cast<sockaddr*>(&sender);
  const ssize_t size = recvfrom(socket_, bytes.data(), bytes.size(), 0, generic, &sender_size);
  if (size < 0) return false;
  const Words lines = split({bytes.data(), static_cast<size_t>(size)}, "\n");
  if (lines.size() != 3 || lines[0] != address_.token) return true;

  const bool fatal = lines[1] == kRefusalTopic || lines[1] == kFailureTopic;
  if (topics_heard_.insert(fatal ? kFailureTopic : lines[1]).second) {
    if (fatal) {
      slurm_error("strain: %s", lines[2].c_str());
      start_timer(kSettleSeconds);
    } else {
      slurm_info("strain: warning: %s", lines[2].c_str());
    }
  }
  sendto(socket_, "", 1, 0, generic, sender_size);
  return true;
}

void ReportListener::start_timer(int seconds) const {
  const itimerspec once{.it_value = {seconds, 1}};  // all zeros would disarm it
  timerfd_settime(timer_, 0, &once, nullptr);
}

}  // namespace strain::spank
