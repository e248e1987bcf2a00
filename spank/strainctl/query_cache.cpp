#include "spank/strainctl/query_cache.h"

#include <cerrno>

#include "spank/base/local_socket.h"
#include "spank/strainctl/slurm_tools.h"

namespace strain::spank {
namespace {

// In the message between tasks, each query and each result is followed by a NUL, and one more NUL ends the
// message.
constexpr std::string_view kEnd("\0", 1);

std::string fetch(const sockaddr* address, socklen_t size) {
  const Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  limit_wait(connection, SO_SNDTIMEO, 5);
  limit_wait(connection, SO_RCVTIMEO, 60);
  // The first task may have bound the socket without listening on it yet.
  for (int tries = 0; connect(connection.get(), address, size) != 0 && errno == ECONNREFUSED && tries < 20;
       ++tries)
    usleep(5000);
  return is_own_user(connection) ? connection.read_to_end().value_or("") : "";
}

}  // namespace

QueryCache::QueryCache(const std::string& name) {
  // The number is the version of the message format.
  const sockaddr_un address = abstract_address("strainctl 1", name);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  listener_ = Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(listener_.get(), generic, sizeof address) == 0 && listen(listener_.get(), SOMAXCONN) == 0) return;
  listener_ = Descriptor();

  const std::string text = fetch(generic, sizeof address);
  const Words parts = split(text, kEnd);
  if (!text.ends_with(std::string(2, '\0'))) return;
  for (size_t i = 0; i + 1 < parts.size(); i += 2) results_[parts[i]] = parts[i + 1];
}

const std::string& QueryCache::ask(const Words& command) {
  return share(join(command, " "), [&] { return ask_slurm(command); });
}

const std::string& QueryCache::share(const std::string& name, const std::function<std::string()>& compute) {
  // The newline keeps the result from being empty, since split() drops empty parts.
  if (!results_.contains(name)) results_.emplace(name, compute() + "\n");
  return results_.at(name);
}

void QueryCache::serve() const {
  std::string text;
  for (const auto& [command, answer] : results_)
    text.append(command).append(kEnd).append(answer).append(kEnd);
  text += kEnd;
  const Descriptor connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  limit_wait(connection, SO_SNDTIMEO, 1);
  if (is_own_user(connection)) send(connection.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

}  // namespace strain::spank
