# yaml-language-server: $schema=../spec.schema.json
# spue_plus with each idea removed in turn, beside SPUE-Net and the untrained features.
# Without a profile this is ResNet-50 on all of Market-1501: it needs a GPU, and has not been run.
extends: _reid.yaml
method: spue_plus
variants:
  SPUE+: {}
  w/o stripes: {stripes: 0}
  w/o camera norm: {camera_norm: false}
  w/o propagation: {neighbours: 0}
  w/o centroids: {centroids: false}
  SPUE-Net: {method: spue_net}
  Untrained stripes: {epochs: 0}
  Untrained: {method: spue_net, epochs: 0}
seeds: 5
report:
  title: SPUE+ without each of its ideas, in percent
  metrics: [test_map, test_rank1, pseudo_label_precision]
  rows: [variant]
  columns: [dataset, metric]
profiles:
  # The real images at a size that one core trains. Development used none of these seeds.
  cpu:
    config: &small
      precision: fp32
      fast_gpu: false
      backbone: resnet18.a1_in1k
      image_size: [64, 32]
      expansion_rate: 0.25
      backbone_lr: 0.1
      adam_lr: 3e-3
    grid:
      dataset:
        Market-1501, 40 identities: {data.format: market1501, data.identities: 40}
    # SPUE-Net's epoch costs more, so that it has the larger compute even with half as many.
    overrides:
      - {where: {variant: SPUE-Net}, config: {epochs: 1}}
      - where:
          variant: [SPUE+, w/o stripes, w/o camera norm, w/o propagation, w/o centroids]
        config: {epochs: 2}
    seeds: [200, 201, 202, 203, 204]
    resources: {workers: 1}
  # For making choices: as many identities train, and 30 more of the training set are held out.
  validation:
    config: {<<: *small, epochs: 2}
    variants:
      SPUE+: {}
      w/o stripes: {stripes: 0}
      w/o camera norm: {camera_norm: false}
      w/o propagation: {neighbours: 0}
      w/o centroids: {centroids: false}
    grid:
      dataset:
        Market-1501, held out: {data.identities: 70, data.val_identities: 30}
    seeds: [0, 1, 2, 3, 4]
    resources: {workers: 1}
    report: {metrics: [val_map, val_rank1]}
  demo: &demo
    config: {expansion_rate: 0.5, adam_lr: 3e-3}
  ddp: *demo
