#include "spank/plugin/controller.h"

#include <cerrno>
#include <memory>

namespace strain::spank {
namespace {

template <typename T, typename Free>
auto own(T* pointer, Free free) {
  return std::unique_ptr<T, Free>(pointer, free);
}

std::string text_of(const char* text) { return text == nullptr ? "" : text; }

[[noreturn]] void refuse_without(const std::string& what) {
  throw Refusal("the controller did not give " + what + " (" + slurm_strerror(errno) + "); try again");
}

slurm_step_id_t slurm_id(StepId id) {
  slurm_step_id_t step{};  // Its members differ among Slurm's releases.
  step.job_id = id.job;
  step.step_id = id.step;
  step.step_het_comp = NO_VAL;
  return step;
}

Layout load_layout(StepId id) {
  slurm_step_id_t step = slurm_id(id);
  const auto answer = own(slurm_job_step_layout_get(&step), slurm_job_step_layout_free);
  if (!answer) return {};
  Layout layout;
  for (const auto& name : expand_hosts(text_of(answer->node_list))) {
    const size_t node = layout.size();
    if (node == answer->node_cnt) break;
    layout.push_back({name, {answer->tids[node], answer->tids[node] + answer->tasks[node]}});
  }
  return layout;
}

NodeRecord load_node(std::string name) {
  node_info_msg_t* raw = nullptr;
  slurm_load_node_single(&raw, name.data(), SHOW_ALL);
  const auto answer = own(raw, slurm_free_node_info_msg);
  // PrivateData=nodes hides the record from users, so the node's name must serve as its address.
  if (!answer && errno == ESLURM_ACCESS_DENIED) return {name, name, name};
  if (!answer || answer->record_count == 0) refuse_without("the address of node " + name);
  const node_info_t& node = answer->node_array[0];
  return {name, text_of(node.node_hostname), node.node_addr == nullptr ? name : node.node_addr};
}

// The nodes also learn the reserved ports, but each component of a heterogeneous step has different ones.
// srun asks so that all ranks use the same port.
std::string load_reserved_ports(StepId id) {
  job_step_info_response_msg_t* raw = nullptr;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
  slurm_step_id_t step = slurm_id(id);
  slurm_get_job_steps(&step, &raw, SHOW_ALL | SHOW_LOCAL);
#else
  slurm_get_job_steps(0, id.job, id.step, &raw, SHOW_ALL | SHOW_LOCAL);
#endif
  const auto answer = own(raw, slurm_free_job_step_info_response_msg);
  return answer && answer->job_step_count > 0 ? text_of(answer->job_steps[0].resv_ports) : "";
}

}  // namespace

Layout find_layout(StepId& id, uint32_t first_job) {
  // Components have consecutive job ids, and rank 0 is in the first one that takes part in the step.
  constexpr uint32_t kMostComponents = 128;
  const uint32_t last_job = id.job;
  if (first_job <= last_job && last_job - first_job < kMostComponents) id.job = first_job;
  Layout layout;
  while ((layout = load_layout(id)).empty() && id.job < last_job) ++id.job;
  if (layout.empty()) refuse_without("the step's layout");
  return layout;
}

Rendezvous find_rendezvous(StepId id, const Layout& layout, const Options& options,
                           const Settings& settings) {
  const NodeRecord node = load_node(first_rank_node(layout));
  const bool network_chosen = !options.network.empty() || !settings.network.empty();
  return {.address = node.address,
          .other_addresses = network_chosen ? known_addresses(node, settings.suffix) : Words(),
          .port = options.port ? *options.port
                               : choose_port(id.job, id.step, load_reserved_ports(id), settings.ports,
                                             ephemeral_ports()),
          .node_ranks = rank_nodes(layout)};
}

void signal_step(StepId id, uint16_t signal) {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
  slurm_step_id_t step = slurm_id(id);
  slurm_kill_job_step(&step, signal, 0);
#elif SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
  slurm_kill_job_step(id.job, id.step, signal, 0);
#else
  slurm_kill_job_step(id.job, id.step, signal);
#endif
}

}  // namespace strain::spank
