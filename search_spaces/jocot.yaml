# yaml-language-server: $schema=../spec.schema.json
# λ for each noise type and rate, with the same budget for JoCoT and JoCoR.
extends: ../ablations/_noisy_labels.yaml
variants:
  JoCoT: {}
  JoCoR: {method: jocor}
search:
  space:
    lambda: {low: 0.05, high: 0.95, step: 0.05}
  trials: 12
maximize: val_accuracy
report:
  title: JoCoT and JoCoR with λ searched, in percent
profiles:
  demo:
    search: {trials: 6}
