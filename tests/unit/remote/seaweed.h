#pragma once

#include <sys/types.h>

#include <string>

#include "tests/unit/remote/fixtures.h"

namespace strain::test {

// A SeaweedFS of its own on the loopback, with the bucket "lab", and an environment that leads there with the
// keys of "writer". Those of "reader" may only read. Skips the test where there is no `weed` on PATH.
class Seaweed : public PrivateCache {
 public:
  Seaweed();

  void sign_in_as(const std::string& user);

  // Past S3, straight to the server's file system. A folder reads as a page that names what it holds.
  std::string stored(const std::string& key) const;
  void store(const std::string& key, const std::string& bytes) const;

 private:
  struct Server {
    ~Server();
    pid_t id = 0;
    std::vector<std::string> sockets;  // that it makes outside its folder
  };

  std::string filer_;
  Server server_;
};

}  // namespace strain::test
