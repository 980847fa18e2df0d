variants:
  JoCoT: {method: jocot, hidden: [4], epochs: 2, batch_size: 1024, noise.rate: 0.2}
  SPUE-Net:
    method: spue_net
    data: {format: synthetic, people: 4}
    backbone: test_resnet
    pretrained: false
    image_size: [32, 16]
    head_width: 4
    batch_size: 4
    epochs: 1
    expansion_rate: 0.5
