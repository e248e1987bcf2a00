#include "runtime/watchdog/query_server.h"

#include <poll.h>

#include <algorithm>

#include "runtime/tcp/handshake.h"

namespace strain {
namespace {

using tcp::Message;

constexpr size_t kMaxQueryBytes = 512;
constexpr size_t kMaxClients = 256;

}  // namespace

QueryServer::QueryServer(std::string host, std::string address, Handlers handlers)
    : handlers_(std::move(handlers)),
      listener_(tcp::listen_on_free_port(address)),
      endpoint_{std::move(host), std::move(address), listener_.port(), tcp::random_token()} {}

QueryServer::~QueryServer() {
  thread_.request_stop();
  listener_.shut_down();
}

void QueryServer::serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::vector<pollfd> watched{{listener_.descriptor(), POLLIN}};
    for (const Client& client : clients_) watched.push_back({client.connection.descriptor(), POLLIN});
    if (poll(watched.data(), watched.size(), -1) <= 0) continue;
    auto client = clients_.begin();
    for (size_t i = 1; i < watched.size(); ++i) {
      if (watched[i].revents == 0 || serve_client(*client)) {
        ++client;
        continue;
      }
      if (client->link_name) handlers_.link_closed(*client->link_name, client->goodbye);
      client = clients_.erase(client);
    }
    if (watched.front().revents == 0 || stop.stop_requested()) continue;
    if (auto connection = tcp::accept_from(listener_)) clients_.push_back({std::move(*connection)});
    if (clients_.size() > kMaxClients) {
      clients_.erase(std::ranges::find_if(clients_, [](const Client& one) { return !one.link_name; }));
    }
  }
}

bool QueryServer::serve_client(Client& client) const {
  if (!client.connection.receive(kMaxQueryBytes)) return false;
  while (auto message = client.connection.take()) {
    if (client.link_name) {
      if (message->kind == Message::kGoodbye) client.goodbye = message->body;
      continue;
    }
    if (!message->body.starts_with(endpoint_.secret)) return false;
    message->body.erase(0, endpoint_.secret.size());
    if (message->kind == Message::kLink) client.link_name = message->body;
    client.connection.send(Message{Message::kValue, handlers_.answer(*message)}.framed());
  }
  return true;
}

}  // namespace strain
