_target_: hydra_plugins.viv_sweeper.Sweeper
# On Slurm, cells are packed into at most this many array tasks. Slurm's default limit is 1,001.
max_jobs: 100
