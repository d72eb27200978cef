defaults:
  - generator: viv
  - backbone: deepiv
  - dataset: demands
  - preset: default
  - _self_
  - override hydra/sweeper: cells
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
output_dir: outputs
accelerator: cpu
workers: null
redo: false
task: run

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output_dir}/slurm/${now:%Y-%m-%d_%H-%M-%S-%f}
  help:
    template: |
      viv: causal effects when the treatment is confounded and nobody has an instrument.

        viv -m dataset=demands generator=viv,autoiv backbone=deepiv 'seed=range(3)'
        viv dataset=table dataset.path=sales.csv dataset.outcome=sales dataset.treatment=price \
            'dataset.covariates=[month,segment]'

      Choose with group=name, and sweep with -m and group=a,b:

      $APP_CONFIG_GROUPS
      Change a method's setting with, say, generator.steps=500. Other keys:

        seed=0              the replication
        output_dir=outputs  holds mlflow.db, artifacts, caches and report/
        accelerator=cpu     or cuda
        workers=null        processes for a sweep; null is one for each core
        redo=false          true runs finished cells again
        task=run            report rebuilds the report; ui opens the MLflow UI

      viv --hydra-help lists Hydra's own flags.
