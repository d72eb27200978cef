defaults:
  - hydra/plugins@_global_
  - generator: viv
  - backbone: deepiv
  - dataset: demands
  - preset: default
  - _self_

seed: 0
output_dir: outputs
accelerator: cpu
# Any argument of Lightning's Trainer, for every network. null leaves it as viv sets it.
trainer:
  max_epochs: null
  max_steps: null
  callbacks: null
  logger: null
  ckpt_path: null
objective: mse_in
workers: null
redo: false
task: run

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output_dir}/sweeps/${now:%Y-%m-%d_%H-%M-%S-%f}
  help:
    template: |
      viv: causal effects when the treatment is confounded and nobody has an instrument.

        viv -m dataset=demands generator=viv,autoiv backbone=deepiv 'seed=range(3)'
        viv dataset=table dataset.path=sales.csv dataset.outcome=sales dataset.treatment=price \
            'dataset.covariates=[month,segment]'

      Choose with group=name, and sweep with -m and group=a,b:

      $APP_CONFIG_GROUPS
      +experiment=table1 runs a whole grid. Change a method's setting with, say,
      generator.steps=500; viv --cfg job shows them all. Other keys:

        seed=0              the replication
        output_dir=outputs  holds mlflow.db, artifacts, caches and report/
        accelerator=cpu     or cuda
        trainer.max_epochs  and any other argument of Lightning's Trainer
        objective=mse_in    the metric that a job returns to a search
        workers=null        processes for a sweep; null is one for each core
        redo=false          true runs finished cells again
        task=run            report rebuilds the report; ui opens the MLflow UI

      viv --hydra-help lists Hydra's own flags.
