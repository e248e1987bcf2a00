#include "tests/unit/remote/seaweed.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "posix/descriptor.h"
#include "tests/support/catch.h"
#include "trainer/remote/s3/bucket.h"
#include "trainer/remote/url.h"

namespace strain::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kUsers = R"({"identities": [
  {"name": "writer", "credentials": [{"accessKey": "writer", "secretKey": "hush/writer"}], "actions": ["Admin"]},
  {"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": "hush/reader"}], "actions": ["Read"]}]})";

// Reserves a port with a socket that is bound and does not listen. The kernel then gives the port to no other
// connection, but a server that sets SO_REUSEADDR, as Go's do, can still listen on it.
std::string reserve_port(std::vector<Descriptor>& holders) {
  const int holder = holders.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)).get(), on = 1;
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(holder, generic, size) != 0 || getsockname(holder, generic, &size) != 0 ||
      setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0)
    throw std::runtime_error("cannot reserve a port on the loopback interface");
  return std::to_string(ntohs(address.sin_port));
}

// Starts a server that is killed when this process ends.
pid_t start(Command command, const std::string& folder) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const pid_t child = fork();
  if (child != 0) return child;
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || chdir(folder.c_str()) != 0) _exit(126);
  const int log = open("log", O_WRONLY | O_CREAT, 0600);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  execvp(arguments.front(), arguments.data());
  _exit(127);
}

}  // namespace

Seaweed::Seaweed() {
  if (run({"sh", "-c", "command -v weed"}).status != 0) skip("SeaweedFS's weed is not on PATH");
  home.write("weed/users.json", kUsers);
  Command command{"weed",
                  "server",
                  "-dir=.",
                  "-ip=127.0.0.1",
                  "-ip.bind=127.0.0.1",
                  "-master.telemetry=false",
                  "-master.raftHashicorp",
                  "-master.electionTimeout=1s",
                  "-master.volumeSizeLimitMB=256",
                  "-volume.max=64",
                  "-volume.minFreeSpace=0",
                  "-s3",
                  "-s3.config=users.json",
                  "-s3.port.iceberg=0",
                  "-s3.localSocket=s3.sock",
                  "-filer.localSocket=filer.sock"};
  std::vector<Descriptor> holders;
  std::vector<std::string> ports(8);
  for (std::string& port : ports) port = reserve_port(holders);
  size_t next = 0;
  for (const char* part : {"s3", "filer", "master", "volume"}) {
    for (const char* kind : {"port", "port.grpc"})
      command.push_back(fmt::format("-{}.{}={}", part, kind, ports[next++]));
    server_.sockets.push_back(fmt::format("/tmp/seaweedfs-{}-grpc-{}.sock", part, ports[next - 1]));
  }
  server_.id = start(command, home / "weed");
  set("AWS_ENDPOINT_URL", "http://127.0.0.1:" + ports[0]);
  filer_ = "http://127.0.0.1:" + ports[2];
  sign_in_as("writer");

  remote::Bucket bucket("lab", remote::read_aws_settings(), remote::Bucket::RetryPolicy::kDefault);
  for (const auto deadline = std::chrono::steady_clock::now() + 180s;; std::this_thread::sleep_for(100ms)) {
    bucket.attempt({.method = "PUT"});
    if (bucket.attempt({"PUT", "ready", {}, "yes"}).succeeded()) return;
    if (std::chrono::steady_clock::now() > deadline || waitpid(server_.id, nullptr, WNOHANG) != 0) {
      throw std::runtime_error("SeaweedFS did not start:\n" + contents(home / "weed/log"));
    }
  }
}

Seaweed::Server::~Server() {
  if (id > 0 && waitpid(id, nullptr, WNOHANG) == 0 && kill(id, SIGKILL) == 0) waitpid(id, nullptr, 0);
  for (const std::string& socket : sockets) unlink(socket.c_str());
}

void Seaweed::sign_in_as(const std::string& user) {
  home.write("credentials",
             fmt::format("[default]\naws_access_key_id = {0}\naws_secret_access_key = hush/{0}\n", user));
}

std::string Seaweed::stored(const std::string& key) const {
  return remote::HttpClient().send({.url = filer_ + "/buckets/lab/" + remote::url_escaped(key, "/")}).body;
}

void Seaweed::store(const std::string& key, const std::string& bytes) const {
  const remote::Request request{.method = "PUT",
                                .url = filer_ + "/buckets/lab/" + remote::url_escaped(key, "/"),
                                .headers = {{"Content-Type", "application/octet-stream"}},
                                .body = bytes};
  if (!remote::HttpClient().send(request).succeeded()) throw std::runtime_error("cannot store " + key);
}

}  // namespace strain::test
