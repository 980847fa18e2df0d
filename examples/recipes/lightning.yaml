# yaml-language-server: $schema=../../spec.schema.json
# Read the logger, and not the progress bar, which rounds. A resumed trial's folder may have
# another path. Lightning then forgets its best checkpoint so far, and ckpt_path="best" chooses
# only among the later ones.
command: python examples/recipes/with_lightning.py --seed {seed} {args}
metrics: {from: "logs/**/metrics.csv"}
resume: --ckpt_path checkpoints/last.ckpt
variants:
  Wide: {width: 64}
  Narrow: {width: 8}
maximize: val_acc
seeds: 3
