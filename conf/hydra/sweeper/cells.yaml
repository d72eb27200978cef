_target_: hydra_plugins.viv_sweeper.Sweeper
# On Slurm, cells are packed into at most this many array tasks. Slurm's default limit is 1,001.
max_jobs: 100
# A grid, such as {generator: 'viv,autoiv'}. The command line overrides it key by key.
params: null
