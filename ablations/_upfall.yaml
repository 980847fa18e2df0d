# yaml-language-server: $schema=../spec.schema.json
# The JoCoT paper's comparison on UP-Fall, with λ searched. `engine data import alphapose` makes
# upfall.parquet. The paper splits by frame, which leaks: add data.group to split by recording.
extends: ../search_spaces/jocot.yaml
config:
  data: {format: table, path: upfall.parquet, balance: 1200}
variants:
  Co-teaching: {method: coteaching}
  Co-teaching+: {method: coteaching_plus}
  JoCoR: {method: jocor}
  JoCoT: {}
baseline: JoCoT
report:
  title: JoCoT and its baselines under label noise, in percent
  metrics: [test_accuracy, noise_recall]
  rows: [variant]
  columns: [noise.rate]
  averages:
    noise.rate:
      Average: all
      LR-Avg: [0.1, 0.2, 0.3, 0.4, 0.5]
      HR-Avg: [0.6, 0.7, 0.8]
profiles:
  # The skeletons that Ramirez et al. released. docs/papers/jocot.md says where they are.
  ramirez:
    config:
      data: {path: features_no_repeated.csv, label_path: labels_no_repeated.csv}
