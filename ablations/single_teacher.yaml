# yaml-language-server: $schema=../spec.schema.json
# What each of JoCoT's teachers is worth, beside the baselines.
extends: _noisy_labels.yaml
variants:
  JoCoT: {}
  JoCoR teacher only: {teachers: [jocor]}
  Co-teaching teacher only: {teachers: [coteaching]}
  JoCoR: {method: jocor}
  Co-teaching: {method: coteaching}
  Co-teaching+: {method: coteaching_plus}
  Standard: {method: standard}
report:
  title: JoCoT with each of its teachers alone, in percent
  rows: [noise.type, variant]
  columns: [noise.rate]
