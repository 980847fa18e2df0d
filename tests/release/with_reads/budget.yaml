command: python train.py {lr} {seed} {epochs}
config: {epochs: 8, lr: 0.1}
length: {key: epochs}
search: {space: {lr: {low: 0.01, high: 1.0}}, budget: 3}
maximize: val_acc
seeds: 2
