# What the re-ID specs share. The methods' defaults are the SPUE-Net paper's.
method: spue_net
seeds: 3
resources: {workers: auto, gpus: auto}
profiles:
  # Small drawn people and an untrained toy network: it shows the engine at work, and no more.
  demo: &demo
    config:
      data: {format: synthetic, people: 12}
      backbone: test_resnet
      pretrained: false
      image_size: [32, 16]
      head_width: 32
      backbone_lr: 0.1
      epochs: 2
    seeds: 2
  ddp:
    <<: *demo
    resources: {workers: 2}
