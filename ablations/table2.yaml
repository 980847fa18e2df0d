# yaml-language-server: $schema=../spec.schema.json
# SPUE-Net's Table 2: against every baseline, on video. DGM+IDE and Stepwise are adaptations.
extends: _reid.yaml
variants:
  Initial: {rounds: 0}
  DGM+IDE: {method: dgm}
  Stepwise: {method: stepwise}
  EUG: {method: eug}
  PL: {method: pl}
  SPUE-Net: {}
baseline: PL
grid:
  dataset:
    MARS: {data.format: mars}
    DukeMTMC-VideoReID: {data.format: dukemtmc_video}
  expansion_rate: [0.3, 0.2, 0.15, 0.1, 0.05]
report:
  title: One-shot re-identification on video, in percent
  metrics: [test_map, test_rank1, test_rank5, test_rank10, test_rank20]
  rows: [expansion_rate, variant]
  columns: [dataset, metric]
  percent: [expansion_rate]
profiles:
  demo:
    config: {frames: 2}
    grid:
      dataset:
        Synthetic video: {data.format: synthetic, data.people: 12, data.tracklets: true}
      expansion_rate: [0.3, 0.2]
