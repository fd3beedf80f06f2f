#!/bin/sh
# A Syrinx worker as a Slurm job. Start the coordinator with --listen and --join-file, then submit as many as you like:
#
#     sbatch --array 1-20 --cpus-per-task 8 --time 4:00:00 worker.sbatch /shared/sweep.join
#
#SBATCH --job-name=syrinx-worker
#SBATCH --requeue
# A checkpoint ahead of the time limit, in case the site leaves little time between SIGTERM and SIGKILL.
#SBATCH --signal=B:USR1@120

# With exec, Slurm's signals reach the worker and not a shell. Slurm sets CUDA_VISIBLE_DEVICES to the job's GPUs.
exec syrinx worker --join "${1:?give the path of the join file}" --slots "${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}"
