# yaml-language-server: $schema=../spec.schema.json
# jocot_plus against the methods that are told the noise rate, each with the same search.
extends: jocot_plus.yaml
ablate: null
variants:
  JoCoT+: {}
  JoCoT: {method: jocot}
  JoCoR: {method: jocor}
  Co-teaching: {method: coteaching}
  Co-teaching+: {method: coteaching_plus}
  Standard: {method: standard}
grid:
  noise:
    clean: {noise.rate: 0}
    sym 0.2: {noise.type: symmetric, noise.rate: 0.2}
    sym 0.4: {noise.type: symmetric, noise.rate: 0.4}
    sym 0.6: {noise.type: symmetric, noise.rate: 0.6}
    sym 0.8: {noise.type: symmetric, noise.rate: 0.8}
    pair 0.2: {noise.type: pairflip, noise.rate: 0.2}
    pair 0.4: {noise.type: pairflip, noise.rate: 0.4}
search:
  space:
    lr: [1e-3, 3e-3]
    lambda: [0.3, 0.7]
  trials: 4
seeds: [100, 101, 102]
report:
  title: JoCoT+ and the other methods, in percent
  averages:
    noise:
      Noisy: [sym 0.2, sym 0.4, sym 0.6, sym 0.8, pair 0.2, pair 0.4]
profiles:
  demo: &demo
    search: {space: {lambda: [0.3, 0.7]}}
  ddp: *demo
  # Other data. benchmarks/upfall.py says how to make its file. For digits, with scikit-learn:
  #   load_digits(as_frame=True).frame.to_csv("data/digits.csv", index=False)
  upfall:
    config:
      data: {format: table, path: upfall.parquet, group: recording}
      lambda: 0.5
    search: null
  digits:
    config:
      data: {format: table, path: digits.csv, label: target}
      lambda: 0.5
    search: null
