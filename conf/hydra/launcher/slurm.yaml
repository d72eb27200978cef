defaults:
  - submitit_slurm

name: viv
cpus_per_task: 1
mem_gb: 4
timeout_min: 120
array_parallelism: 100
