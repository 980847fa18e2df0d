# SPUE-Net's Table 3: without co-operative learning (C), and without uncertainty (U) as well.
extends: _reid.yaml
variants:
  SPUE-Net: {}
  w/o C: {alpha: 1}
  w/o C&U: {method: pl}
grid:
  expansion_rate: [0.3, 0.2, 0.1, 0.05]
