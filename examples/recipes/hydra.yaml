# yaml-language-server: $schema=../../spec.schema.json
# A key may choose a config group, as `model` does, or start with `+` to add a value.
# Leave out --multirun: the spec's grid and search take the sweeper's place.
command: python examples/recipes/with_hydra.py seed={seed} {overrides}
config: {model.max_depth: 8}
variants:
  Forest: {model: forest}
  Tree: {model: tree}
maximize: val_acc
seeds: 3
