# yaml-language-server: $schema=../../spec.schema.json
# For ashleve/lightning-hydra-template. Without the variable, it cannot load its own checkpoints.
command: python src/train.py seed={seed} logger=csv hydra.run.dir=out {overrides}
metrics: {from: "out/**/metrics.csv"}
resume: ckpt_path=out/checkpoints/last.ckpt
env: {TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD: 1}
config: {trainer.max_epochs: 8, data.train_val_test_split: [600, 150, 150]}
variants:
  Default: {}
  Narrow: {model.net.lin1_size: 8}
maximize: val/acc
select: best_val
seeds: 3
report: {metrics: [val/acc, test/acc]}
