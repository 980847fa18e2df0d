# yaml-language-server: $schema=../spec.schema.json
# What width is worth, with the learning rate tuned for each variant on validation data.
method: after.py:train
variants:
  Wide: {width: 64}
  Narrow: {width: 8}
search:
  space:
    lr: {low: 1e-3, high: 0.3, log: true}
  trials: 8
maximize: val_accuracy
seeds: 5
report:
  title: Accuracy on three spiral arms, in percent
  metrics: [test_accuracy]
