// Keeps a step that asked for --deepspeed from running where the plugin is missing or stale.
//
// No code of ours runs there, and a node's silence proves nothing, since a firewall may be the cause. So the
// sender spoils what it sends, in a way that only the plugin repairs. Without the plugin Slurm fails by
// itself, and its message quotes the spoilt value, which names the cause.
#pragma once

#include <set>

#include "spank/plugin/slurm_api.h"
#include "spank/step/rendezvous.h"

namespace strain::spank {

// sbatch and salloc lock the job with a task prolog that does not exist, and each srun in the job unlocks it.
void lock_job();
void unlock_job();

// srun puts a folder that does not exist before the program's name, and slurmstepd removes it. The second
// returns whether it was there.
void lock_command(spank_t spank);
bool unlock_command(spank_t spank);

// That does not reach the programs of --multi-prog, --bcast or a heterogeneous step's later components. They
// get a RANK and a WORLD_SIZE that are not numbers, which each task's real values replace.
void lock_rank_variables();

// For a step in which only the nodes in `answered`, and not all, have shown that they have the plugin.
std::string describe_unconnected_nodes(const Layout& layout, const std::set<std::string>& answered);

}  // namespace strain::spank
