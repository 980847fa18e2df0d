# yaml-language-server: $schema=../spec.schema.json
# jocot_plus with each idea removed in turn. jocot_plus_baselines.yaml sets it against the others.
extends: _noisy_labels.yaml
method: jocot_plus
config: {hidden: [128, 128], lr: 1e-3, epochs: 60}
ablate:
  components:
    folds: {folds: 1}  # which leaves nothing to ensemble either
    confusions: {confusions: false}
    relabelling: {relabel: false}
    ensemble: {ensemble: false}
grid:
  noise.type: null
  noise.rate: null
  noise:
    pairflip 0.4: {noise.type: pairflip, noise.rate: 0.4}
    symmetric 0.8: {noise.type: symmetric, noise.rate: 0.8}
seeds: [100, 101, 102, 103, 104]
report:
  title: JoCoT+ without each of its ideas, in percent
  rows: [variant]
  columns: [noise]
profiles:
  demo: &demo
    grid: {noise.rate: null}
  ddp: *demo
  poses: null
