# yaml-language-server: $schema=../spec.schema.json
# SPUE-Net's Table 3: without co-operative learning (C), and without uncertainty (U) as well.
extends: _reid_cpu.yaml
variants:
  SPUE-Net: {}
  w/o C: {alpha: 1}
  w/o C&U: {method: pl}
grid:
  dataset:
    Market-1501: {data.format: market1501}
    MARS: {data.format: mars}
  expansion_rate: [0.3, 0.2, 0.1, 0.05]
report:
  title: SPUE-Net without co-operative learning (C) and uncertainty (U), in percent
  rows: [expansion_rate, variant]
  columns: [dataset, metric]
  percent: [expansion_rate]
  order: [w/o C&U, w/o C, SPUE-Net]
profiles:
  cpu:
    grid: {expansion_rate: [0.3, 0.2]}
