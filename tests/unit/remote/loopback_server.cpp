#include "tests/unit/remote/loopback_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <sstream>
#include <stdexcept>

namespace strain::test {

LoopbackServer::LoopbackServer(std::function<HttpReply(const HttpRequest&)> answer)
    : answer_(std::move(answer)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_, generic, size) != 0 || listen(listener_, 16) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    throw std::runtime_error("cannot listen on the loopback");
  }
  url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      serve(connection);
      close(connection);
    }
  });
}

LoopbackServer::~LoopbackServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

void LoopbackServer::serve(int connection) const {
  std::string text;
  constexpr std::string_view kEndOfHeaders = "\r\n\r\n";
  for (std::array<char, 4096> bytes{}; text.find(kEndOfHeaders) == std::string::npos;) {
    const ssize_t count = ::read(connection, bytes.data(), bytes.size());
    if (count <= 0) return;
    text.append(bytes.data(), count);
  }
  const size_t header_bytes = text.find(kEndOfHeaders) + kEndOfHeaders.size();
  HttpRequest request{.body = text.substr(header_bytes)};
  std::istringstream lines(text.substr(0, header_bytes));
  lines >> request.method >> request.path;
  for (std::string line; std::getline(lines, line, '\r'); lines.ignore()) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos) request.headers[line.substr(0, colon)] = line.substr(colon + 2);
  }
  if (request.headers.contains("Expect")) {
    constexpr std::string_view kGoOn = "HTTP/1.1 100 Continue\r\n\r\n";
    send(connection, kGoOn.data(), kGoOn.size(), MSG_NOSIGNAL);
  }
  const ssize_t received = std::ssize(request.body);
  if (request.headers.contains("Content-Length"))
    request.body.resize(std::stoul(request.headers["Content-Length"]));
  const ssize_t rest = std::ssize(request.body) - received;
  if (rest > 0 && recv(connection, request.body.data() + received, rest, MSG_WAITALL) != rest) return;

  const HttpReply reply = answer_(request);
  std::ostringstream out;
  out << "HTTP/1.1 " << reply.status << " X\r\nConnection: close\r\nContent-Length: " << reply.body.size();
  for (const auto& [name, value] : reply.headers) out << "\r\n" << name << ": " << value;
  out << "\r\n\r\n" << (request.method == "HEAD" ? "" : reply.body.substr(0, reply.sent_bytes));
  send(connection, out.view().data(), out.view().size(), MSG_NOSIGNAL);
}

}  // namespace strain::test
