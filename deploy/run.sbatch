#!/bin/sh
# One node, with no Dask scheduler and no open port:
#   sbatch deploy/run.sbatch photos --out runs/photos
# A job that is preempted or requeued goes on where it stopped, on any node.
#SBATCH --job-name=distfrag
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# distfrag sizes itself to the allocation. `exec` lets it receive SLURM's signals.
exec distfrag run "$@"
