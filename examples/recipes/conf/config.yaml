defaults:
  - model: forest
  - _self_
seed: 0
