# yaml-language-server: $schema=../spec.schema.json
# What the re-ID specs share, and a profile for SPUE-Net and its baselines on CPUs.
extends: _reid.yaml
profiles:
  # Real images at a size for CPUs. Rounds this short need the pretrained batch-norm statistics.
  cpu:
    config:
      precision: fp32
      fast_gpu: false
      backbone: resnet18.tv_in1k
      image_size: [64, 32]
      freeze_norms: true
      backbone_lr: 0.001
      epochs: 3
    grid:
      dataset:
        Market-1501: {data.format: market1501, data.identities: 200}
