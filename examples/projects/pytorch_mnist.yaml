# yaml-language-server: $schema=../../spec.schema.json
# For pytorch/examples, from its folder mnist. The script has no validation split, and so
# offers no objective for a search.
command: python main.py --seed {seed} {args}
metrics: {pattern: 'Average loss: (?P<test_loss>[\d.]+), Accuracy: (?P<test_correct>\d+)/'}
config: {epochs: 2}
variants:
  Default: {}
  Small steps: {lr: 0.1}
seeds: 3
