# yaml-language-server: $schema=../spec.schema.json
# SPUE-Net's λ, γ, α and ER, chosen on training identities that the search's trials hold out.
# The winner then trains on all of them.
extends: ../ablations/_reid_cpu.yaml
variants:
  SPUE-Net: {}
search:
  space:
    lambda: &lambda {low: 1e-4, high: 0.1, log: true}
    gamma: &gamma {low: 0.5, high: 0.95, step: 0.05}
    alpha: &alpha {low: 0.1, high: 1.0, step: 0.1}
    expansion_rate: [0.3, 0.2, 0.15, 0.1, 0.05]
  trials: 20
  config: {data.val_identities: 100}
maximize: val_map
report:
  title: SPUE-Net with its settings searched, in percent
profiles:
  cpu:
    search:
      space: {lambda: *lambda, gamma: *gamma, alpha: *alpha, expansion_rate: [0.5, 0.3]}
      trials: 6
    seeds: 1
  demo: &demo
    search:
      trials: 6
      config: {data.val_identities: 4}
  ddp: *demo
