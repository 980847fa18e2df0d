# yaml-language-server: $schema=../spec.schema.json
# What the re-ID specs share. The methods' defaults are the SPUE-Net paper's.
method: spue_net
# The fast path, in bf16 where the devices have it. For results that repeat exactly, use `--profile fp32`.
config: {precision: auto, fast_gpu: true}
grid:
  dataset:
    Market-1501: {data.format: market1501}
seeds: 3
resources: {workers: auto, gpus: auto}
report:
  labels:
    test_map: mAP
    test_rank1: Rank-1
    test_rank5: Rank-5
    test_rank10: Rank-10
    test_rank20: Rank-20
    val_map: validation mAP
    val_rank1: validation rank-1
    pseudo_label_precision: Pseudo-label precision
    pseudo_labels: Pseudo-labels selected
    expansion_rate: ER
    alpha: α
    gamma: γ
    lambda: λ
    variant: Method
    step: Round
  digits: 1
  curves: [test_map, test_rank1, pseudo_label_precision]
profiles:
  # The methods' own arithmetic, with repeatable convolutions.
  fp32:
    config: &exact {precision: fp32, fast_gpu: false}
  # Small drawn people and an untrained toy network: it shows the engine at work, and no more.
  demo: &demo
    config:
      <<: *exact
      backbone: test_resnet
      pretrained: false
      image_size: [32, 16]
      head_width: 32
      backbone_lr: 0.1
      epochs: 2
    grid:
      dataset:
        Synthetic: {data.format: synthetic, data.people: 12}
    seeds: 2
  # The demo, with two DDP workers for each trial.
  ddp:
    <<: *demo
    resources: {workers: 2}
