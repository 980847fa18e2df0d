# yaml-language-server: $schema=../../spec.schema.json
# For tkipf/pygcn, from its folder pygcn, with a branch and a patch of yours.
command: python train.py --seed {seed}
env: {PYTHONPATH: ..}
variants:
  GCN: {}
  Tanh: {code: {ref: tanh}}
  No graph: {code: {patch: no-graph.patch}}
seeds: 3
report: {metrics: [accuracy], maximize: [accuracy], scale: 100}
