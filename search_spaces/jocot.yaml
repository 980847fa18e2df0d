# yaml-language-server: $schema=../spec.schema.json
# λ for each noise type and rate, with the same budget for JoCoT and JoCoR.
extends: ../ablations/_noisy_labels.yaml
variants:
  JoCoT: {}
  JoCoR: {method: jocor}
search:
  space:
    lambda: {low: 0.05, high: 0.95, step: 0.05}
  trials: 12
maximize: val_accuracy
profiles:
  demo:
    search: {trials: 6}
  # Large enough to learn from, and small enough for a laptop.
  poses:
    config:
      data: {format: poses}
      hidden: [128, 128]
      lr: 1e-3
      epochs: 60
    grid:
      noise.rate: [0.2, 0.4, 0.6, 0.8]
    seeds: 3
