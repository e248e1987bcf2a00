#pragma once

namespace strain::spank {

// Returns whether `srun --mpi=pmix` would start. It forks, so call it before srun has threads.
bool slurm_offers_pmix();

}  // namespace strain::spank
