#!/bin/bash
# One sweep on a Slurm allocation. It takes the arguments of `engine sweep`:
#
#   sbatch clusters/slurm.sh ablations/table3.yaml
#
# Submit it with engine's environment active, from a folder that all nodes mount. Your home must be
# shared too, for Ray's token. If the time runs out, submit it again: the sweep resumes.
#
#SBATCH --job-name=engine
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --time=24:00:00
#SBATCH --exclusive
set -euo pipefail

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
ray get-auth-token --generate >/dev/null

# Slurm runs this script on the first node, which becomes the head.
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address=${nodes[0]}:6379
ray_ended=70

await_head() {
  timeout 300 bash -c 'until : </dev/tcp/127.0.0.1/8265; do sleep 1; done 2>/dev/null'
}

# The step counts its own GPUs: an exclusive job holds all of a node's, but a step gets only those
# that were asked for.
ray_on() {
  # shellcheck disable=SC2016
  srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" \
    bash -c 'exec ray start --block --num-gpus="${SLURM_GPUS_ON_NODE:-0}" "$@"' ray \
    --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" >&2 || true
  return $ray_ended
}

sweep() {
  await_head
  # A sweep's nodes are checked only if they are up when it starts.
  timeout 300 python - "$address" "${#nodes[@]}" >&2 <<'PYTHON'
import sys, time, ray

ray.init(sys.argv[1])
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(1)
PYTHON
  engine sweep "$@" --address http://127.0.0.1:8265
}

ray_on "${nodes[0]}" --head --port=6379 --dashboard-host=127.0.0.1 &
for node in "${nodes[@]:1}"; do
  { await_head && ray_on "$node" --address="$address"; } &
done
sweep "$@" &

# The first of these to end gives the job its exit code, and Slurm then ends the others.
status=0
wait -n || status=$?
((status != ray_ended)) || echo "error: Ray has ended on a node, so this job ends." >&2
exit $status
