#include "spank/usage/text_report.h"

#include <algorithm>

#include "spank/usage/advice.h"
#include "spank/usage/units.h"

namespace strain::spank::usage {
namespace {

// With more GPUs than fit, only the least busy are listed.
constexpr size_t kMostGpuRows = 8, kLeastBusyRows = 3;

std::string padded(std::string text, size_t width) {
  text.resize(std::max(text.size(), width), ' ');
  return text;
}

std::string labelled(const char* label, const std::string& text) { return "  " + padded(label, 9) + text; }

// Describes one GPU, or the summary of several.
Words gpu_cells(const GpuFigures& gpu) {
  return {gpu.busy_percent ? percent_text(*gpu.busy_percent) + " busy" : "use unknown",
          gpu.peak_memory_bytes && gpu.memory_bytes
              ? "peak " + bytes_text(*gpu.peak_memory_bytes) + " of " + bytes_text(*gpu.memory_bytes)
              : "memory unknown",
          gpu.energy_joules ? energy_text(*gpu.energy_joules) : "energy unknown"};
}

void add_gpu_rows(const std::vector<GpuFigures>& gpus, Words& lines) {
  std::vector<Words> rows;
  rows.reserve(gpus.size());
  std::vector<size_t> widths;
  for (const GpuFigures& gpu : gpus) {
    Words& row = rows.emplace_back(
        Words{gpu.node, "GPU " + gpu.id, gpu.rank ? "rank " + std::to_string(*gpu.rank) : "no rank"});
    std::ranges::move(gpu_cells(gpu), std::back_inserter(row));
    widths.resize(row.size());
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (Words& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) row[i] = padded(row[i], widths[i]);
    lines.push_back(labelled("", join(row, "  ")));
  }
}

// Returns the mean use, the highest peak and the total energy.
GpuFigures summarize_gpus(const std::vector<GpuFigures>& gpus) {
  GpuFigures all = std::ranges::max(gpus, {}, &GpuFigures::peak_memory_bytes);
  all.busy_percent = all.energy_joules = std::nullopt;
  const auto with_use =
      std::ranges::count_if(gpus, [](const GpuFigures& gpu) { return gpu.busy_percent.has_value(); });
  for (const GpuFigures& gpu : gpus) {
    if (gpu.busy_percent)
      all.busy_percent = all.busy_percent.value_or(0) + *gpu.busy_percent / static_cast<double>(with_use);
    if (gpu.energy_joules) all.energy_joules = all.energy_joules.value_or(0) + *gpu.energy_joules;
  }
  return all;
}

void add_gpus(const std::vector<GpuFigures>& gpus, Words& lines) {
  std::vector<GpuFigures> measured = gpus, failed = gpus;
  std::erase_if(measured, [](const GpuFigures& gpu) { return !gpu.busy_percent && !gpu.peak_memory_bytes; });
  std::erase_if(failed, [](const GpuFigures& gpu) { return gpu.problem.empty(); });
  if (!measured.empty()) {
    const bool too_many = measured.size() > kMostGpuRows;
    lines.push_back(labelled("GPUs", count_of(measured.size(), "GPU") + ": " +
                                         join(gpu_cells(summarize_gpus(measured)), ", ") +
                                         (too_many ? "; the least busy are:" : "")));
    if (too_many) {
      std::ranges::partial_sort(measured, measured.begin() + kLeastBusyRows, {},
                                [](const GpuFigures& gpu) { return gpu.busy_percent.value_or(101); });
      measured.resize(kLeastBusyRows);
    }
    if (measured.size() > 1) add_gpu_rows(measured, lines);
  }
  if (failed.empty()) return;
  lines.push_back(labelled(measured.empty() ? "GPUs" : "",
                           "cannot measure the use of " + count_of(failed.size(), "GPU") + " (" +
                               failed[0].id + " on " + failed[0].node + ": " + failed[0].problem + ")"));
}

std::string describe_cores(const StepUsage& usage) {
  double busy = 0;
  size_t cpus = 0;
  for (const NodeUsage& node : usage.nodes) {
    busy += node.busy_cpus;
    cpus += node.cpus;
  }
  std::string text = decimal(busy, 1) + " of " + count_of(cpus, "CPU") + " busy on average";
  if (usage.ranks.size() < 2) return text;
  const auto [least, most] = std::ranges::minmax(usage.ranks, {}, &RankFigures::busy_cpus);
  return text + "; from " + decimal(least.busy_cpus, 1) + " for rank " + std::to_string(least.rank) + " to " +
         decimal(most.busy_cpus, 1) + " for rank " + std::to_string(most.rank);
}

std::string describe_memory(const StepUsage& usage) {
  const auto share = [](const NodeUsage& node) {
    const double limit = node.memory_limit_bytes.value_or(0);
    return std::pair(limit >= 1 ? node.peak_memory_bytes / limit : 0, node.peak_memory_bytes);
  };
  const NodeUsage fullest = std::ranges::max(usage.nodes, {}, share);
  return "peak " + bytes_text(fullest.peak_memory_bytes) + " on " + fullest.name +
         (fullest.memory_limit_bytes ? ", " + percent_text(100 * share(fullest).first) + " of the " +
                                           bytes_text(*fullest.memory_limit_bytes) + " granted"
                                     : ", where Slurm does not allocate memory") +
         (fullest.memory_from_cgroup ? "" : " (summed over processes)");
}

std::string describe_traffic(const Traffic& traffic) {
  const auto over = [](const std::string& network, Measured sent, Measured received) {
    if (!sent || !received) return "no " + network + " counters";
    return network + " " + bytes_text(*sent) + " sent, " + bytes_text(*received) + " received";
  };
  return over("RDMA", traffic.rdma_sent_bytes, traffic.rdma_received_bytes) + "; " +
         over("TCP", traffic.tcp_sent_bytes, traffic.tcp_received_bytes) +
         " (whole nodes, with other jobs and file systems)";
}

std::string describe_missing_figures(const StepUsage& usage) {
  Words parts;
  if (const size_t silent = usage.step_ranks - usage.ranks.size())
    parts.push_back(count_of(silent, "rank") + " sent no figures");
  if (const size_t unfinished = usage.ranks.size() - usage.ended_ranks) {
    const auto first = std::ranges::find(usage.ranks, false, &RankFigures::ended);
    parts.push_back("the figures of " + count_of(unfinished, "rank") + " stop early (rank " +
                    std::to_string(first->rank) + " on " + first->node + " after " +
                    duration_text(first->seconds) + ")");
  }
  return join(parts, ", and ");
}

}  // namespace

Words text_report(const StepUsage& usage) {
  const std::string title = "usage of step " + usage.step + ": ";
  if (usage.ranks.empty()) return {title + "no rank sent any figures"};
  Words lines{title + count_of(usage.ranks.size(), "rank") + " on " + count_of(usage.nodes.size(), "node") +
              " for " + duration_text(usage.seconds)};
  add_gpus(usage.gpus, lines);
  lines.push_back(labelled("cores", describe_cores(usage)));
  lines.push_back(labelled("memory", describe_memory(usage)));
  lines.push_back(labelled("network", describe_traffic(usage.traffic())));
  if (!usage.is_complete()) lines.push_back(labelled("missing", describe_missing_figures(usage)));
  for (const Advice& advice : advise(usage)) lines.push_back(labelled("advice", advice.text));
  return lines;
}

}  // namespace strain::spank::usage
