command: python train.py 0.2 {seed} 3
resources: {workers: 2}
