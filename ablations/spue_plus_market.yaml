# yaml-language-server: $schema=../spec.schema.json
# SPUE+'s recipe for a CPU, on all of Market-1501. docs/results.md has what it gives.
extends: _reid.yaml
method: spue_plus
config:
  backbone: resnet18.tv_in1k
  image_size: [96, 48]
  precision: fp32
  fast_gpu: false
  clusters: true
  neighbours: 20
  carry: true
  erase: true
  temperature: 0.07
  adam_lr: 5e-4
  epochs: 1
  rounds: 14
  late_round: 12
  test: last
variants:
  SPUE+: {}
  Untrained stripes: {epochs: 0}
seeds: [200]
resources: {workers: 1}
report:
  title: SPUE+ from one label for each identity, in percent
  metrics: [test_map, test_rank1]
  rows: [variant]
  columns: [dataset, metric]
  curves: [pseudo_label_precision]
profiles:
  fp32: null
  # For making choices: 200 identities train, 100 more of the training set score, and no test is run.
  validation:
    config: {image_size: [64, 32], rounds: 5, late_round: 5, test: never}
    variants: null
    ablate:
      components:
        clusters: {clusters: false, expansion_rate: 0.2}
        proxies: {proxies: false}
        carrying: {carry: false}
        erasing: {erase: false}
    grid:
      dataset:
        Market-1501, held out: {data.identities: 300, data.val_identities: 100}
    seeds: [1, 2]
    report: {metrics: [val_map, val_rank1]}
  demo: &demo
    config: {neighbours: 5, rounds: 3, late_round: 3, adam_lr: 3e-3}
  ddp: *demo
