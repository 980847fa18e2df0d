# yaml-language-server: $schema=../../spec.schema.json
# The Trainer prints its metrics to only four digits, so these are read from TensorBoard.
command: >
  python examples/recipes/with_trainer.py --seed {seed} --output_dir out
  --eval_strategy epoch --report_to tensorboard {args}
metrics: {from: tensorboard}
config: {num_train_epochs: 3, per_device_train_batch_size: 32}
variants:
  Fast: {learning_rate: 3e-3}
  Slow: {learning_rate: 3e-4}
maximize: eval/accuracy
seeds: 3
report: {metrics: [eval/accuracy, test/accuracy]}
