#pragma once

#include <sys/types.h>

#include <string>

#include "tests/unit/remote/fixtures.h"

namespace strain::test {

// Starts a private SeaweedFS on the loopback address with the bucket "lab", and points the environment at it
// with the keys of the user "writer". The user "reader" may only read. It skips the test if `weed` is not on
// PATH.
class Seaweed : public PrivateCache {
 public:
  Seaweed();

  void sign_in_as(const std::string& user);

  // These two use the server's file system directly rather than S3. A folder reads as a page that lists its
  // contents.
  std::string stored(const std::string& key) const;
  void store(const std::string& key, const std::string& bytes) const;

 private:
  struct Server {
    ~Server();
    pid_t id = 0;
    std::vector<std::string> sockets;  // the sockets that it creates outside its folder
  };

  std::string filer_;
  Server server_;
};

}  // namespace strain::test
