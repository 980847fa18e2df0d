# yaml-language-server: $schema=../spec.schema.json
command: python examples/digits.py --seed {seed} {args}
config: {shift: true, noise: 0.2}
variants:
  Full: {}
  w/o shifts: {shift: false}
  w/o noise: {noise: 0}
maximize: val_acc
select: best_val
seeds: 5
report: {metrics: [test_acc], maximize: [test_acc]}
