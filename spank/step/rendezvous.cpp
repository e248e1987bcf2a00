#include "spank/step/rendezvous.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <numeric>

#include "spank/node/network.h"

namespace strain::spank {
namespace {

int lowest_rank(const NodeTasks& node) { return node.ranks.empty() ? INT_MAX : std::ranges::min(node.ranks); }

// Jobs with consecutive ids get consecutive ports. The steps of one job advance through the range by the
// golden ratio of its size, which keeps their ports as far as possible from those of jobs submitted at about
// the same time.
int derive_port(uint32_t job, uint32_t step, const PortRange& range) {
  const uint64_t size = range.last - range.first + 1;
  uint64_t stride = size * 618 / 1000;
  while (std::gcd(stride, size) != 1) ++stride;
  return range.first + static_cast<int>((job + step * stride) % size);
}

// Expands "01-03,7" to 01, 02, 03 and 7. A number may be too large for an int, as in a host name that is made
// from an IP address.
Words expand_numbers(const std::string& ranges) {
  constexpr uint64_t kLongestRange = 1 << 20;
  const auto refusal = [&] {
    return Refusal("cannot read the range " + quote(ranges) + " in a list of nodes");
  };
  const auto value_of = [&](std::string_view digits) {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || end != digits.end()) throw refusal();
    return value;
  };
  Words numbers;
  for (const auto& range : split(ranges, ",")) {
    const size_t width = std::min(range.find('-'), range.size());
    const uint64_t first = value_of(range.substr(0, width));
    const uint64_t last = width == range.size() ? first : value_of(range.substr(width + 1));
    if (last < first || last - first >= kLongestRange) throw refusal();
    for (uint64_t offset = 0; offset <= last - first; ++offset) {
      const std::string digits = std::to_string(first + offset);
      numbers.push_back(std::string(width - std::min(width, digits.size()), '0') + digits);
    }
  }
  return numbers;
}

void expand_host(const std::string& pattern, Words& names) {
  const size_t open = pattern.find('['), close = pattern.find(']', open);
  if (close == std::string::npos) return names.push_back(pattern);
  for (const auto& number : expand_numbers(pattern.substr(open + 1, close - open - 1))) {
    expand_host(pattern.substr(0, open).append(number).append(pattern, close + 1), names);
  }
}

}  // namespace

bool is_heterogeneous(const Layout& layout) { return std::ranges::count(layout, 0, lowest_rank) > 1; }

const std::string& first_rank_node(const Layout& layout) {
  const auto node = std::ranges::find(layout, 0, lowest_rank);
  if (node == layout.end()) throw Refusal("Slurm's layout of the step has no task 0");
  return node->name;
}

std::vector<int> rank_nodes(const Layout& layout) {
  if (is_heterogeneous(layout) || std::ranges::is_sorted(layout, {}, lowest_rank)) return {};
  std::vector<int> order(layout.size()), ranks(layout.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int node) { return lowest_rank(layout[node]); });
  for (int rank = 0; rank < std::ssize(order); ++rank) ranks[order[rank]] = rank;
  return ranks;
}

Words known_addresses(const NodeRecord& node, const std::string& suffix) {
  const auto short_name = [](const std::string& host) { return host.substr(0, host.find('.')); };
  const auto interfaces = own_interfaces();
  Words addresses;
  if (short_name(own_host_name()) == short_name(node.host_name) ||
      std::ranges::count(interfaces, node.address, &Interface::address) > 0) {
    for (const Interface& interface : interfaces) addresses.push_back(interface.address);
  } else if (!suffix.empty()) {
    addresses = resolve(node.name + suffix);
    if (addresses.empty() && node.host_name != node.name) addresses = resolve(node.host_name + suffix);
  }
  return addresses;
}

PortRange ephemeral_ports() {
  const Words ends = split(read_file("/proc/sys/net/ipv4/ip_local_port_range").value_or(""), " \t\n");
  return parse_port_range(join(ends, "-")).value_or(PortRange{32768, 60999});
}

int choose_port(uint32_t job, uint32_t step, const std::string& reserved,
                const std::optional<PortRange>& site, const PortRange& ephemeral) {
  for (const int port : to_numbers(reserved, 65536).value_or(std::vector<int>())) {
    if (site ? site->holds(port) : !ephemeral.holds(port)) return port;
  }
  // Some sites extend the ephemeral range down over our default ports. We then use the ports below it, if
  // there are enough.
  constexpr int kLowest = 2000, kEnough = 1000;
  const bool move_down = kDefaultPorts.overlaps(ephemeral) && ephemeral.first >= kLowest + kEnough;
  return derive_port(job, step,
                     site.value_or(move_down ? PortRange{kLowest, ephemeral.first - 1} : kDefaultPorts));
}

Words expand_hosts(const std::string& list) {
  Words names;
  std::string pattern;
  bool in_brackets = false;
  for (const char c : list + ",") {
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (c != ',' || in_brackets) {
      pattern += c;
    } else if (!pattern.empty()) {
      expand_host(pattern, names);
      pattern.clear();
    }
  }
  return names;
}

}  // namespace strain::spank
