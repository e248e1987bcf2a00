// Prevents a step that asked for --deepspeed from running where the plugin is missing or stale.
//
// None of our code runs on such a node, and a node that does not report may only be behind a firewall. So the
// sender deliberately breaks a value, in a way that only the plugin repairs. Without the plugin Slurm fails
// by itself, and its error message quotes the broken value, which explains the cause.
#pragma once

#include <set>

#include "spank/plugin/slurm_api.h"
#include "spank/step/rendezvous.h"

namespace strain::spank {

// sbatch and salloc lock the job with a task prolog that does not exist, and each srun in the job unlocks it.
void lock_job();
void unlock_job();

// srun puts a nonexistent folder before the program's name, and slurmstepd removes it. unlock_command()
// returns whether the folder was there.
void lock_command(spank_t spank);
bool unlock_command(spank_t spank);

// lock_command() has no effect on the programs of --multi-prog, of --bcast, or of a heterogeneous step's
// later components. For those, this sets RANK and WORLD_SIZE to an explanation, which the plugin replaces
// with each task's real values.
void lock_rank_variables();

// Returns a message that names the nodes of `layout` that are not in `answered`, and so may lack the plugin.
std::string describe_unconnected_nodes(const Layout& layout, const std::set<std::string>& answered);

}  // namespace strain::spank
