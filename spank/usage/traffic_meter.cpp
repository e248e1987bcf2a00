#include "spank/usage/traffic_meter.h"

#include <net/if_arp.h>

#include <algorithm>

#include "posix/folder.h"

namespace strain::spank::usage {
namespace {

Measured number_in_file(const std::filesystem::path& file) {
  return leading_number(read_file(file).value_or(""));
}

// A counter starts again from zero when its driver is reloaded.
Measured growth(Measured start, Measured now) {
  return start && now ? Measured(std::max(0.0, *now - *start)) : std::nullopt;
}

}  // namespace

TrafficMeter::TrafficMeter(const std::vector<Interface>& interfaces, std::string root)
    : root_(std::move(root)) {
  for (const Interface& interface : interfaces) {
    // A second address may have a label, such as "eth0:1".
    const std::string name = interface.name.substr(0, interface.name.find(':'));
    if (name != "lo") ip_interfaces_.insert(name);
  }
  find_verbs_ports();
  find_slingshot_ports();
  start_ = read_totals();
}

bool TrafficMeter::add_port(Port port) {
  if (!number_in_file(port.sent)) return false;
  ports_.push_back(std::move(port));
  return true;
}

void TrafficMeter::find_verbs_ports() {
  for (const auto& adapter : entries_if_readable(root_ + "/sys/class/infiniband")) {
    for (const auto& port : entries_if_readable(adapter / "ports")) {
      // InfiniBand and RoCE count words of four bytes. EFA has only counters of its own.
      if (!add_port({port / "counters/port_xmit_data", port / "counters/port_rcv_data", 4}))
        add_port({port / "hw_counters/tx_bytes", port / "hw_counters/rx_bytes"});
    }
    // A port counts IP over InfiniBand, but under RoCE it leaves out the adapter's ordinary Ethernet traffic.
    for (const auto& interface : entries_if_readable(adapter / "device/net")) {
      if (number_in_file(interface / "type") == ARPHRD_INFINIBAND)
        carried_interfaces_.insert(interface.filename());
    }
  }
}

void TrafficMeter::find_slingshot_ports() {
  for (const auto& adapter : entries_if_readable(root_ + "/sys/class/cxi")) {
    // These files have the form "COUNT@TIME", and count everything on the link.
    const auto counters = adapter / "device/telemetry";
    if (!add_port({counters / "hni_sts_tx_ok_octets", counters / "hni_sts_rx_ok_octets"})) continue;
    for (const auto& interface : entries_if_readable(adapter / "device/net"))
      carried_interfaces_.insert(interface.filename());
  }
}

Traffic TrafficMeter::read_totals() const {
  Traffic totals;
  const auto add = [](Measured& sum, double bytes) { sum = sum.value_or(0) + bytes; };
  for (const Port& port : ports_) {
    add(totals.rdma_sent_bytes, number_in_file(port.sent).value_or(0) * port.bytes_per_count);
    add(totals.rdma_received_bytes, number_in_file(port.received).value_or(0) * port.bytes_per_count);
  }
  // Unlike /sys/class/net, this file always describes the reader's network namespace. A line has the name,
  // eight counters for receiving and eight for sending. Each group starts with the bytes.
  for (const std::string& line : split(read_file(root_ + "/proc/net/dev").value_or(""), "\n")) {
    const Words fields = split(line, ": ");
    if (fields.size() != 17) continue;
    const double received = leading_number(fields[1]).value_or(0),
                 sent = leading_number(fields[9]).value_or(0);
    const bool counts = ip_interfaces_.contains(fields[0]);
    add(totals.tcp_sent_bytes, counts ? sent : 0);
    add(totals.tcp_received_bytes, counts ? received : 0);
    if (ports_.empty() || !carried_interfaces_.contains(fields[0])) continue;
    add(totals.rdma_sent_bytes, -sent);
    add(totals.rdma_received_bytes, -received);
  }
  return totals;
}

Traffic TrafficMeter::read() const {
  const Traffic now = read_totals();
  return {growth(start_.tcp_sent_bytes, now.tcp_sent_bytes),
          growth(start_.tcp_received_bytes, now.tcp_received_bytes),
          growth(start_.rdma_sent_bytes, now.rdma_sent_bytes),
          growth(start_.rdma_received_bytes, now.rdma_received_bytes)};
}

}  // namespace strain::spank::usage
