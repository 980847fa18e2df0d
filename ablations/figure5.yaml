# yaml-language-server: $schema=../spec.schema.json
# SPUE-Net's Figure 5: the expansion rate, round by round.
extends: _reid.yaml
variants:
  SPUE-Net: {}
grid:
  expansion_rate: [0.3, 0.2, 0.15, 0.1, 0.05]
report:
  title: SPUE-Net by expansion rate, in percent
  rows: [expansion_rate]
  percent: [expansion_rate]
  compare: expansion_rate
  curves: [test_map, test_rank1]
  curves_by: pseudo_labels
