command: python train.py {lr} {seed} {epochs}
config: {epochs: 4}
variants:
  Slow: {lr: 0.1}
  Fast: {lr: 0.5}
maximize: val_acc
select: best_val
seeds: 2
