defaults:
  - submitit_slurm

name: viv
submitit_folder: ${output_dir}/slurm/${now:%Y-%m-%d_%H-%M-%S-%f}/%j
cpus_per_task: 1
mem_gb: 4
timeout_min: 120
array_parallelism: 100
