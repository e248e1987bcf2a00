#!/bin/bash
#SBATCH --job-name=train
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --no-kill
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Trains on all of the job's nodes but one, which is a spare. After a failure, training resumes within seconds, and on
# fewer nodes once the spare is used. At the time limit, strain saves and the job requeues itself. Pass the output
# folder and then the flags of `strain train`:
#
#     sbatch --nodes=9 --gpus-per-node=4 --ntasks-per-node=4 restart.sbatch summarizer --task summarization ...

output=${1:?give the output folder, then the flags of strain train}
shift
nodes=$((SLURM_JOB_NUM_NODES - 1))

newest_checkpoint() {
    find "$output/" -maxdepth 1 -name 'checkpoint-*' -printf '%f\n' 2>/dev/null | sort --version-sort | tail -n 1
}

# SIGTERM means that Slurm is cancelling, preempting or requeueing the job. The script waits until strain has saved.
ended_by_slurm=false
trap 'ended_by_slurm=true' TERM

before=$(newest_checkpoint)
strainctl run --shrink -- srun --nodes=$nodes --ntasks=$((nodes * SLURM_NTASKS_PER_NODE)) --deepspeed \
    strain train --save_minutes 10 --save_total_limit 2 "$@" --output_dir "$output"
status=$?

# Status 75 means that strain saved and stopped.
if ((status != 75)) || $ended_by_slurm; then
    exit "$status"
fi
if [[ $(newest_checkpoint) == "$before" ]]; then
    echo "No new checkpoint, so the job is not requeued." >&2
    exit "$status"
fi
# In a job array, the last task's plain job id would requeue the whole array.
task=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
scontrol requeue "${task:-$SLURM_JOB_ID}"
