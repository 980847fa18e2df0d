# A sweep on Slurm. On a login node, in a folder that the compute nodes mount:
#
#   engine sweep ablations/table3.yaml --cluster clusters/slurm.yaml --detach
#   engine wait table3
#
provider: {type: slurm}
jobs: 16   # at most this many in the queue or running, the head included
# Each worker job's options. Add your site's partition and account.
sbatch: {time: "12:00:00", gpus-per-task: 1, cpus-per-task: 4, mem: 32G}
# The head's job has the same, but with one CPU, 4G and no GPU. Change it here, as {partition: cpu}.
head: {}
# Commands for the start of each job, such as `module load cuda`.
setup: []
