method: mine.py:train
variants:
  Alone: {}
  Student: {method: mine.py:student}
search:
  space:
    lr: {low: 0.01, high: 0.5, log: true}
  trials: 6
  batch: 1
  pruner: median
seeds: 2
report: {digits: 3}
