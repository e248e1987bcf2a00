#pragma once

#include <string>
#include <thread>

#include "runtime/tcp/connection.h"

namespace strain::tcp {

// A thread of rank 0 that every rank connects to, and that passes their messages on. It admits each of `size`
// ranks once, if it gives `job_name` and proves that it has `secret`, and stops listening when all have come.
// It ends when rank 0 hangs up.
std::jthread start_rendezvous_server(Socket listener, std::string job_name, std::string secret, int size);

}  // namespace strain::tcp
