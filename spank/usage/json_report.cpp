#include "spank/usage/json_report.h"

#include "spank/base/text.h"
#include "spank/usage/advice.h"

namespace strain::spank::usage {
namespace {

// Raise this when a key is removed or changes its meaning.
constexpr int kJsonVersion = 1;

// The plugin builds without a JSON library, and needs only these few forms.
using JsonMembers = std::vector<std::pair<std::string, std::string>>;

// All of the report's text is printable ASCII.
std::string json_string(const std::string& text) {
  std::string json = "\"";
  for (const char c : text) json.append(c == '"' || c == '\\' ? "\\" : "").push_back(c);
  return json + "\"";
}

std::string json_string_or_null(const std::string& text) { return text.empty() ? "null" : json_string(text); }
std::string json_number(Measured number, int digits = 0) {
  return number ? decimal(*number, digits) : "null";
}
std::string json_boolean(bool value) { return value ? "true" : "false"; }

std::string json_members(const JsonMembers& members, const char* separator) {
  Words texts;
  texts.reserve(members.size());
  for (const auto& [key, value] : members) texts.push_back(json_string(key).append(": ").append(value));
  return join(texts, separator);
}

JsonMembers members_of(const NodeUsage& node) {
  return {{"node", json_string(node.name)},
          {"cpus", json_number(node.cpus)},
          {"busy_cpus", json_number(node.busy_cpus, 3)},
          {"peak_memory_bytes", json_number(node.peak_memory_bytes)},
          {"memory_source", json_string(node.memory_from_cgroup ? "cgroup" : "processes")},
          {"granted_memory_bytes", json_number(node.memory_limit_bytes)},
          {"whole_node_traffic",
           "{" +
               json_members({{"rdma_sent_bytes", json_number(node.traffic.rdma_sent_bytes)},
                             {"rdma_received_bytes", json_number(node.traffic.rdma_received_bytes)},
                             {"tcp_sent_bytes", json_number(node.traffic.tcp_sent_bytes)},
                             {"tcp_received_bytes", json_number(node.traffic.tcp_received_bytes)}},
                            ", ") +
               "}"}};
}

JsonMembers members_of(const RankFigures& rank) {
  return {{"rank", json_number(rank.rank)},
          {"node", json_string(rank.node)},
          {"complete", json_boolean(rank.ended)},
          {"seconds", json_number(rank.seconds, 3)},
          {"cpus", json_number(rank.cpus)},
          {"busy_cpus", json_number(rank.busy_cpus, 3)},
          {"waiting_threads", json_number(rank.waiting_threads, 3)},
          {"peak_memory_bytes", json_number(rank.peak_memory_bytes)}};
}

JsonMembers members_of(const GpuFigures& gpu) {
  return {{"node", json_string(gpu.node)},
          {"id", json_string(gpu.id)},
          {"rank", gpu.rank ? std::to_string(*gpu.rank) : "null"},
          {"model", json_string_or_null(gpu.model)},
          {"busy_percent", json_number(gpu.busy_percent, 1)},
          {"peak_memory_bytes", json_number(gpu.peak_memory_bytes)},
          {"memory_bytes", json_number(gpu.memory_bytes)},
          {"energy_joules", json_number(gpu.energy_joules, 1)},
          {"problem", json_string_or_null(gpu.problem)}};
}

JsonMembers members_of(const Advice& advice) {
  return {{"topic", json_string(advice.topic)}, {"text", json_string(advice.text)}};
}

std::string json_array(const auto& items) {
  Words objects;
  objects.reserve(items.size());
  for (const auto& item : items)
    objects.emplace_back("{").append(json_members(members_of(item), ", ")).append("}");
  return objects.empty() ? "[]" : "[\n    " + join(objects, ",\n    ") + "\n  ]";
}

}  // namespace

std::string json_report(const StepUsage& usage) {
  const JsonMembers members{{"version", json_number(kJsonVersion)},
                            {"step", json_string(usage.step)},
                            {"succeeded", json_boolean(usage.succeeded)},
                            {"complete", json_boolean(usage.is_complete())},
                            {"seconds", json_number(usage.seconds, 3)},
                            {"advice", json_array(advise(usage))},
                            {"nodes", json_array(usage.nodes)},
                            {"gpus", json_array(usage.gpus)},
                            {"ranks", json_array(usage.ranks)}};
  return "{\n  " + json_members(members, ",\n  ") + "\n}\n";
}

}  // namespace strain::spank::usage
