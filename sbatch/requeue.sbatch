#!/bin/bash
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Trains for longer than the job's time limit. strain saves and stops shortly before the limit, and the job then
# requeues itself. That repeats until training is done, or until an attempt saves no new checkpoint. Pass the output
# folder and then the flags of `strain train`:
#
#     sbatch requeue.sbatch summarizer --task summarization --model_name_or_path google-t5/t5-small --train_file ...

output=${1:?give the output folder, then the flags of strain train}
shift

newest_checkpoint() {
    find "$output/" -maxdepth 1 -name 'checkpoint-*' -printf '%f\n' 2>/dev/null | sort --version-sort | tail -n 1
}

# SIGTERM means that Slurm is cancelling, preempting or requeueing the job. The script waits until strain has saved.
ended_by_slurm=false
trap 'ended_by_slurm=true' TERM

before=$(newest_checkpoint)
srun --deepspeed strain train --save_minutes 30 --save_total_limit 2 "$@" --output_dir "$output"
status=$?

if ((status == 0)) || $ended_by_slurm; then
    exit "$status"
fi
# Status 75 means that strain saved and stopped. Even after a failure, another attempt is useful if this one saved.
if [[ $(newest_checkpoint) == "$before" ]]; then
    echo "No new checkpoint (status $status), so the job is not requeued." >&2
    exit "$status"
fi
# In a job array, the last task's plain job id would requeue the whole array.
task=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
scontrol requeue "${task:-$SLURM_JOB_ID}"
