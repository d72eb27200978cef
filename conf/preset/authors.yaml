# The settings of the VIV authors' code, on our implementations. None of their bugs is kept.
# Methods and data sets are named by their class, in lower case, which covers its subclasses.
# `shared` applies to each method listed that has the setting. The command line overrides it all.
shared:
  standardize: false
  activation: relu
  init: torch
  skip: false
  schedule: constant
  weight_decay: 0.0
  averaging: 0.0
  holdout: 0.0

generator:
  viv:
    widths: [128, 128]
    activation: elu
    init: xavier
    optimizer: rmsprop
    learning_rate: 0.001
    discriminator_rate: 0.0001
    schedule: decay
    steps: 2000
    batch_size: 256
    holdout: 0.1
    game: authors
  autoiv:
    widths: [1]
    latent: 1
    activation: elu
    steps: 1000
    learning_rate: 0.001
    bandwidth: 0.1
  uas: {}
  was: {}
  modeiv: {}
  trueiv: {}
  naive: {}
  giv:
    groups: [2, 3, 5, 10]
    iterations: 30
    rounds: 20
    shared: false
    indicators: false

backbone:
  poly2sls:
    degrees: [1, 2, 3]
    plug_in: true
  nn2sls:
    widths: [1280, 320, 32]
    batch_norm: [1]
    learning_rate: 0.005
    batch_size: 1000
    epochs: 100
    first_stage: 0.2
  kerneliv:
    max_rows: 1000
    landmarks: 500
    bandwidth: median
    tune_on: observed
  dualiv:
    max_rows: 100
    bandwidth: column_median
    dual_inputs: yz
    ridge: 0.001
  deepiv:
    widths: [128, 64, 32]
    init: xavier
    components: 10
    dropout: 0.091
    l2: 0.002
    learning_rate: 0.001
    batch_size: 100
    epochs: 100
    first_stage: 1.0
    loss: upper_bound
  onesiv:
    widths: [1280, 320, 32]
    dropout: 0.5
    outcome_weight: 0.0017
    learning_rate: 0.005
    batch_size: 1000
    epochs: 30
  dfiv:
    widths: [128, 64, 32]
    treatment_widths: [16, 1]
    covariate_widths: [128, 32, 16]
    batch_norm: true
    ridge: 0.1
    split: true
    inner_steps: 21
    learning_rate: 0.001
    batch_size: 10000
    epochs: 100
  deepgmm:
    widths: [128, 64, 32]
    critic_features: 1
    critic_widths: [128, 64]
    critic_steps: 5
    last_activation: tanh
    optimistic: false
    betas: [0.5, 0.9]
    learning_rate: 0.0005
    critic_rate: 0.0025
    batch_size: 10000
    epochs: 300
  agmm:
    widths: [100, 100]
    critic_features: 1
    critic_widths: [100, 100]
    critic_steps: 1
    activation: leaky_relu
    dropout: 0.1
    input_dropout: 0.1
    betas: [0.0, 0.01]
    learning_rate: 0.0001
    critic_rate: 0.0001
    l2: 0.001
    critic_penalty: 0.1
    batch_size: 100
    epochs: 300

# On Twins and its stand-in only.
twins_synthetic:
  viv:
    x_weight: 1.0
    y_weight: 0.1
    t_weight: 10.0
    adversarial_weight: 10.0
    steps: 5400
