# yaml-language-server: $schema=../spec.schema.json
# The MNIST table of the JoCoR paper (Wei et al., CVPR 2020), which checks JoCoT's baselines.
# docs/papers/jocot-mnist.md says how to get the data.
method: jocor
config:
  data: {format: mnist, val_rows: 0, divide_by: 255}
  hidden: [256]
  lr: 1e-3
  epochs: 200
  decay_from: 0.4
  decay_beta1: 0.1
  select: last
  mean_of_last: 10
variants:
  Standard: {method: standard}
  Co-teaching: {method: coteaching}
  Co-teaching+: &authors {method: coteaching_plus, extra_softmax: true, extra_mean: true}
  JoCoR: &jocor {lambda: 0.95}
baseline: JoCoR
grid:
  noise:
    symmetric 0.2: {noise.rate: 0.2}
    symmetric 0.5: {noise.rate: 0.5}
    symmetric 0.8: {noise.rate: 0.8}
    asymmetric 0.4:  # only half of the classes can be wrong
      noise: {type: map, rate: 0.4, map: {2: 7, 3: 8, 5: 6, 6: 5, 7: 1}}
      forget_rate: 0.2
seeds: 5
report:
  title: JoCoR and its baselines under label noise, in percent
  labels: {test_accuracy: Test accuracy, noise: Noise, variant: Method, step: Epoch}
  rows: [variant]
  columns: [noise]
profiles:
  # Co-teaching+ with each of the two ways in which its authors' loss is not plain cross-entropy.
  losses:
    variants:
      Both: *authors
      Extra softmax: {method: coteaching_plus, extra_softmax: true}
      Extra mean: {method: coteaching_plus, extra_mean: true}
      Neither: {method: coteaching_plus}
    baseline: Both
    grid:
      noise:
        symmetric 0.5: {noise.rate: 0.5}
    seeds: 2
  # The first 20 epochs of the two cells that vary most, on more seeds. Nothing decays so early.
  start:
    config: {epochs: 20, decay_from: 0.99, mean_of_last: 1}
    variants:
      Co-teaching+: *authors
      JoCoR: *jocor
    grid:
      noise:
        symmetric 0.8: {noise.rate: 0.8}
    seeds: 10
  # The skeletons that ship with engine, in place of MNIST, with small networks and short training.
  demo: &demo
    config:
      data: {format: poses, val_rows: 0}
      hidden: [64]
      lr: 3e-3
      epochs: 20
      mean_of_last: 3
    grid:
      noise:
        symmetric 0.5: {noise.rate: 0.5}
        symmetric 0.8: {noise.rate: 0.8}
    seeds: 2
  # The demo, with two DDP workers for each trial.
  ddp:
    <<: *demo
    resources: {workers: 2}
