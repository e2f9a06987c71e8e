#!/usr/bin/env bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append

# One process for each GPU. --out must be on a filesystem that all nodes share.
# If the job is preempted, each process saves, and it carries on when Slurm starts it again.
# Each also saves two minutes before the time limit; submit the script again to carry on.
srun jaxrl-fa train dqn --env CartPole-v1 --seeds 4096 --steps 500000 --out runs/dqn --distributed
