#pragma once

#include <string>
#include <thread>

#include "runtime/tcp/connection.h"

namespace strain::tcp {

// Starts the thread on rank 0 that every rank connects to when there is no PMIx. The server relays their
// exchanges and aborts. It admits each of `size` ranks once, if the rank gives `job_name` and proves that it
// has `secret`. It stops listening when all ranks have connected, and ends when rank 0 disconnects.
std::jthread start_rendezvous_server(Socket listener, std::string job_name, std::string secret, int size);

}  // namespace strain::tcp
