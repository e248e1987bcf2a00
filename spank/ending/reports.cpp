#include "spank/ending/reports.h"

#include "spank/ending/channel.h"

namespace strain::spank::report {

std::string Address::for_tasks() const {
  return port == 0 ? "" : host + " " + std::to_string(port) + " " + secrets.task_token;
}

bool send(const Address& to, const char* kind, const std::string& text) {
  if (to.port == 0) return false;
  Channel channel = Channel::connect_to(to.host, to.port);
  channel.send(to.secrets.node_token + " " + kind + " " + text);
  return channel.await_line(std::chrono::seconds(2)) == kAcknowledged;
}

}  // namespace strain::spank::report
