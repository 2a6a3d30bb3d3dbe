#!/bin/bash
# Trains on one GPU node, with the sandboxes on four CPU nodes. docs/guides/cluster.md says what the nodes need.
#
#   sbatch examples/slurm.sbatch [options of grpo_cluster.py]
#
# Add your site's --partition and --account to each of the two parts.
#SBATCH --job-name=sandgym --time=04:00:00 --no-kill
#SBATCH --nodes=1 --gpus=1 --cpus-per-task=8 --mem=64G
#SBATCH hetjob
#SBATCH --time=04:00:00 --no-kill
#SBATCH --nodes=4 --ntasks-per-node=1 --exclusive --mem=0
set -euo pipefail

# This script runs on the GPU node. Jobs that share that node need ports of their own.
port=${RAY_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
address=$(hostname):$port

# Without a token, anybody who can reach the port could run code as you. It needs Ray 2.52 or later.
# srun passes these on.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# Slurm ends all of Ray's processes with the job.
ray start --head --port="$port" --num-cpus=1 --include-dashboard=false

# Only these nodes have the resource "sandboxes". Each is a step of its own, so one can fail alone.
for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST_HET_GROUP_1"); do
    srun --het-group=1 --nodes=1 --ntasks=1 --nodelist="$node" \
        ray start --address="$address" --resources='{"sandboxes": 1}' --num-cpus=1 --block &
done

# It waits for the first of those nodes, and uses the others as they join.
python examples/grpo_cluster.py --ray "$address/sandboxes" --sandbox apptainer "$@"
