# yaml-language-server: $schema=../../spec.schema.json
# For karpathy/nanoGPT: pretrained once, and trained on in four ways. The script fixes its seed.
stages:
  pre:
    command: python train.py config/train_shakespeare_char.py --device=cpu --compile=False --out_dir={dir}/out
      --n_layer=2 --n_head=2 --n_embd=32 --block_size=32 --batch_size=8 --eval_iters=20 --eval_interval=100
      --max_iters={pre_iters}
    seeds: 1
command: python train.py config/train_shakespeare_char.py --device=cpu --compile=False --init_from=resume
  --out_dir={pre.dir}/out --block_size=32 --batch_size=8 --eval_iters=20 --eval_interval=100 --{overrides}
config: {pre_iters: 200, max_iters: !derive pre_iters + 100, decay_lr: false}
grid: {learning_rate: [0.003, 0.0003], dropout: [0.0, 0.2]}
minimize: val_loss
report: {metrics: [val_loss]}
