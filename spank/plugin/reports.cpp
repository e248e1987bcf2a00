#include "spank/plugin/reports.h"

#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <utility>

#include "spank/plugin/slurm_api.h"
#include "spank/task.h"

namespace strain::spank {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A datagram is TOKEN, TOPIC and TEXT, each on a line. Its confirmation is one byte: the time to hold.
constexpr size_t kLongestReport = 1400;
constexpr int kConfirmationMs = 1000;
constexpr std::chrono::milliseconds kHoldUnit = 100ms;

// Once srun's -K hears of an exit, every slurmstepd holds back all signals for KillWait. So under -K the
// step is ended sooner than otherwise, while the nodes keep their tasks' exits to themselves.
constexpr int kGraceUnderKillSeconds = 2;
constexpr std::chrono::milliseconds kLongestHold = 3500ms;

// A program that has explained its failure is gone by then, and a later failure is another's.
constexpr std::chrono::seconds kExplanationLasts = 20s;

// Not open on failure.
Descriptor open_listening_socket(int& port) {
  for (const int family : {AF_INET6, AF_INET}) {
    Descriptor listener(socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!listener.is_open()) continue;
    const int no = 0;
    if (family == AF_INET6) setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
    // Zeroed, it is any address and any port in both families, which keep the port in the same place.
    sockaddr_in6 address{.sin6_family = static_cast<sa_family_t>(family)};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(listener.get(), generic, size) == 0 && getsockname(listener.get(), generic, &size) == 0) {
      port = ntohs(address.sin6_port);
      return listener;
    }
  }
  return {};
}

}  // namespace

std::optional<std::chrono::milliseconds> send_report(const std::string& host, const ReportAddress& to,
                                                     const std::string& topic, const std::string& text) {
  // slurmstepd sends as root, so it sends nothing that the user worded, and to no privileged port.
  if (to.port < IPPORT_RESERVED || to.token.size() > 64 ||
      to.token.find_first_not_of("0123456789") != std::string::npos) {
    return std::nullopt;
  }
  const std::string datagram = (to.token + "\n" + topic + "\n" + text).substr(0, kLongestReport);
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* srun = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(to.port).c_str(), &wanted, &srun) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(srun, freeaddrinfo);
  const Descriptor sender(socket(srun->ai_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  pollfd answer{.fd = sender.get(), .events = POLLIN};
  unsigned char hold = 0;
  const bool confirmed =
      sendto(sender.get(), datagram.data(), datagram.size(), 0, srun->ai_addr, srun->ai_addrlen) > 0 &&
      poll(&answer, 1, kConfirmationMs) == 1 && recv(sender.get(), &hold, 1, 0) == 1;
  if (!confirmed) return std::nullopt;
  return std::min(hold * kHoldUnit, kLongestHold);
}

ReportListener::ReportListener(int grace_seconds, bool kills_on_bad_exit,
                               std::function<void(int)> signal_step)
    : grace_seconds_(kills_on_bad_exit ? std::min(grace_seconds, kGraceUnderKillSeconds) : grace_seconds),
      kills_on_bad_exit_(kills_on_bad_exit),
      signal_step_(std::move(signal_step)) {
  std::array<uint64_t, 3> secret{};
  if (getrandom(secret.data(), sizeof secret, 0) != sizeof secret) return;
  stop_ = Descriptor(eventfd(0, EFD_CLOEXEC));
  timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!stop_.is_open() || !timer_.is_open()) return;
  address_.token = std::to_string(secret[0]) + std::to_string(secret[1]);
  address_.task_token = std::to_string(secret[2]);
  socket_ = open_listening_socket(address_.port);
  // The thread inherits srun's mask, so srun's signals still go to the thread that waits for them.
  if (socket_.is_open()) thread_ = std::thread([this] { listen(); });
}

ReportListener::~ReportListener() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void ReportListener::listen() try {
  std::array<pollfd, 3> events{{{socket_.get(), POLLIN}, {stop_.get(), POLLIN}, {timer_.get(), POLLIN}}};
  auto& [datagrams, stop, timer] = events;
  bool terminated = false;
  while (stop.revents == 0 && (poll(events.data(), events.size(), -1) >= 0 || errno == EINTR)) {
    while (receive()) {
    }
    uint64_t expirations = 0;
    if (timer.revents == 0 || stop.revents != 0 || read(timer_.get(), &expirations, sizeof expirations) < 0)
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
  const ssize_t size = recvfrom(socket_.get(), bytes.data(), bytes.size(), 0, generic, &sender_size);
  if (size < 0) return false;
  const Words lines = split({bytes.data(), static_cast<size_t>(size)}, "\n");
  if (lines.size() != 3 || lines[0] != (lines[1] == kExplainedTopic ? address_.task_token : address_.token))
    return true;

  if (lines[1] == kExplainedTopic) {
    explained_at_ = Clock::now();
  } else if (lines[1] == kRefusalTopic || lines[1] == kFailureTopic) {
    note_failure(lines[2]);
  } else if (topics_heard_.insert(lines[1]).second) {
    slurm_info("strain: warning: %s", lines[2].c_str());
  }
  const auto hold = static_cast<unsigned char>(time_to_hold() / kHoldUnit);
  sendto(socket_.get(), &hold, 1, 0, generic, sender_size);
  return true;
}

void ReportListener::note_failure(const std::string& text) {
  if (failed_at_) return;
  failed_at_ = Clock::now();
  if (!explained_at_ || *failed_at_ - *explained_at_ > kExplanationLasts)
    slurm_error("strain: %s", text.c_str());
  start_timer(kills_on_bad_exit_ ? 0 : kSettleSeconds);
}

std::chrono::milliseconds ReportListener::time_to_hold() const {
  if (!kills_on_bad_exit_ || !failed_at_) return 0ms;
  return std::max(0ms,
                  kLongestHold - std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - *failed_at_));
}

void ReportListener::start_timer(int seconds) const {
  const itimerspec once{.it_value = {seconds, 1}};  // all zeros would disarm it
  timerfd_settime(timer_.get(), 0, &once, nullptr);
}

}  // namespace strain::spank
