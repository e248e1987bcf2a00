#!/bin/sh
# A task prolog that creates the file `started` in the step's folder once all of its tasks have come this far.
echo "$SLURM_PROCID" >>tasks
if [ "$(wc -l <tasks)" = "$SLURM_STEP_NUM_TASKS" ]; then touch started; fi
