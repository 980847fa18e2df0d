# yaml-language-server: $schema=../spec.schema.json
# The row "Teacher" and both students' upstream stage are the same trials.
method: distil.py:train
variants:
  Alone: {}
  Teacher: {width: 64}
  Student, T=1: {method: distil.py:student, temperature: 1}
  Student, T=4: {method: distil.py:student, temperature: 4}
seeds: 3
