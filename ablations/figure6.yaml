# yaml-language-server: $schema=../spec.schema.json
# SPUE-Net's Figure 6: α, the share of the pseudo-labels that form subset A.
extends: _reid.yaml
config: {expansion_rate: 0.1}
variants:
  SPUE-Net: {}
grid:
  alpha: [0.1, 0.3, 0.5, 0.7, 1.0]
report:
  title: SPUE-Net by α, in percent
  rows: [alpha]
  compare: alpha
  curves: [test_map, test_rank1]
