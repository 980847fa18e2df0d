# What each of JoCoT's teachers is worth, beside the baselines.
method: jocot
config:
  data: {format: poses}
variants:
  JoCoT: {}
  JoCoR teacher only: {teachers: [jocor]}
  Co-teaching teacher only: {teachers: [coteaching]}
  JoCoR: {method: jocor}
  Co-teaching: {method: coteaching}
  Co-teaching+: {method: coteaching_plus}
  Standard: {method: standard}
grid:
  noise.type: [pairflip, symmetric]
  noise.rate: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
seeds: 5
profiles:
  demo:
    config: {hidden: [64, 64], lr: 3e-3, epochs: 20}
    grid:
      noise.rate: [0.2, 0.4, 0.8]
    seeds: 3
