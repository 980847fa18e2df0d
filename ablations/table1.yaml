# yaml-language-server: $schema=../spec.schema.json
# SPUE-Net's Table 1: against PL and the initial model, on images.
extends: _reid.yaml
variants:
  Initial: {rounds: 0}
  PL: {method: pl}
  SPUE-Net: {}
baseline: PL
grid:
  dataset:
    Market-1501: {data.format: market1501}
    DukeMTMC-reID: {data.format: dukemtmc_reid}
  expansion_rate: [0.3, 0.2, 0.15, 0.1, 0.05]
report:
  title: One-shot re-identification on images, in percent
  metrics: [test_map, test_rank1, test_rank5, test_rank10, test_rank20]
  rows: [expansion_rate, variant]
  columns: [dataset, metric]
  percent: [expansion_rate]
profiles:
  demo:
    grid:
      expansion_rate: [0.3, 0.2]
