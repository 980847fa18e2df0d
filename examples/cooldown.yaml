# yaml-language-server: $schema=../spec.schema.json
# Six cooldowns that share their first 80 epochs: 200 epochs of training in place of 600.
method: cooldown.py:train
length: {key: epochs}
starts_at: {cooldown_lr: 80}
grid:
  cooldown_lr: [0.1, 0.03, 0.01, 0.003, 0.001, 0.0003]
