# yaml-language-server: $schema=../spec.schema.json
# The JoCoT paper's tables for pairflip noise.
extends: _upfall.yaml
grid:
  noise.type: [pairflip]
