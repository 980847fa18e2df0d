# yaml-language-server: $schema=../spec.schema.json
# What the noisy-label specs share. The methods' defaults are the JoCoT paper's.
method: jocot
config:
  data: {format: poses}
grid:
  noise.type: [pairflip, symmetric]
  noise.rate: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
seeds: 5
report:
  labels:
    test_accuracy: Test accuracy
    val_accuracy: validation accuracy
    noise_recall: Noise recall
    noise.type: Noise
    noise.rate: Noise rate
    lambda: λ
    variant: Method
    step: Epoch
  curves: [test_accuracy, noise_recall]
profiles:
  # Real skeletons that ship with engine, small networks and short training.
  demo: &demo
    config:
      data: {format: poses}
      hidden: [64, 64]
      lr: 3e-3
      epochs: 20
    grid:
      noise.rate: [0.2, 0.4, 0.8]
    seeds: 3
  # The demo, with two DDP workers for each trial.
  ddp:
    <<: *demo
    resources: {workers: 2}
  # Large enough to learn from, and small enough for a laptop.
  poses:
    config:
      data: {format: poses}
      hidden: [128, 128]
      lr: 1e-3
      epochs: 60
    grid:
      noise.rate: [0.2, 0.4, 0.6, 0.8]
