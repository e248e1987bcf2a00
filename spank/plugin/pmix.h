#pragma once

namespace strain::spank {

// Whether `srun --mpi=pmix` would start. Call it before srun has threads.
bool slurm_offers_pmix();

}  // namespace strain::spank
