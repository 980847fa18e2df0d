# yaml-language-server: $schema=../../spec.schema.json
# jocot_plus and its rivals where the validation labels are wrong too, on data that took no part
# in its development. benchmarks/rivals/tables.py makes them.
method: jocot_plus
config: {hidden: [128, 128], lr: 3e-3, epochs: 60, noise.val: true}
variants:
  JoCoT+: &ours {jitter: 0.7, select: last, learners: [svm, forest, boosted]}
  Its networks alone: {jitter: 0.7, select: last}
  Co-teaching: {method: coteaching}
  Standard: {method: standard}
  GCE: {method: benchmarks.rivals.losses:gce}
  ELR: {method: benchmarks.rivals.losses:elr}
  cleanlab: {method: benchmarks.rivals.classical:cleanlab}
  Boosted trees: {method: benchmarks.rivals.classical:trees}
  SVM: {method: benchmarks.rivals.classical:svm}
  Commonest class: {method: benchmarks.rivals.classical:commonest}
grid:
  dataset:
    Vehicle: {data: {format: table, path: vehicle_train.csv, test_path: vehicle_test.csv}}
    Soybean: {data: {format: table, path: soybean_train.csv, test_path: soybean_test.csv}}
    Spam: {data: {format: table, path: spam_train.csv, test_path: spam_test.csv}}
    Segment: {data: {format: table, path: segment_train.csv, test_path: segment_test.csv}}
  noise:
    symmetric 0.4: {noise.type: symmetric, noise.rate: 0.4}
    pairflip 0.3: {noise.type: pairflip, noise.rate: 0.3}
    nearest 0.3: {noise.type: nearest, noise.rate: 0.3}
search:
  space:
    lr: [1e-3, 3e-3, 1e-2, 3e-2]
    q: [0.5, 0.7, 0.9]
    strength: [1, 3, 7]
    c: [0.3, 1, 3, 10]
    neighbours: [10, 30]
    leaves: [4, 8, 16, 32]
  trials: 4
maximize: val_accuracy
select: best_val
seeds: [100, 101, 102]
report:
  title: JoCoT+ and its rivals without clean labels, in percent
  metrics: [test_accuracy]
  maximize: [test_accuracy, test_balanced_accuracy]
  rows: [variant]
  columns: [dataset, noise]
  averages:
    noise:
      Mean: [symmetric 0.4, pairflip 0.3, nearest 0.3]
profiles:
  # Where the validation labels are right, those rows alone are a rival.
  clean:
    config: {noise.val: false}
    variants:
      JoCoT+: *ours
      Clean rows alone: {method: benchmarks.rivals.classical:clean_rows}
    search: null
