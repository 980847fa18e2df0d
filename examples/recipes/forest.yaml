# yaml-language-server: $schema=../../spec.schema.json
# A plain function, whose parameters are its settings. It returns a dict of metrics.
method: forest.py:train
variants:
  Deep: {}
  Shallow: {max_depth: 3}
maximize: val_acc
seeds: 3
