# yaml-language-server: $schema=../../spec.schema.json
# jocot_plus and its rivals where the validation labels are wrong too, on data that took no part
# in its development. docs/results.md says how to make the tables.
method: jocot_plus
config: {hidden: [128, 128], lr: 3e-3, epochs: 60, noise.val: true}
variants:
  JoCoT+: &ours {jitter: 0.7, select: last}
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
    Letters: {data: {format: table, path: letters_train.csv, test_path: letters_test.csv}}
    Satellite: {data: {format: table, path: satellite_train.csv, test_path: satellite_test.csv}}
    DNA: {data: {format: table, path: dna_train.csv, test_path: dna_test.csv}}
    Shuttle: {data: {format: table, path: shuttle_train.csv, test_path: shuttle_test.csv}}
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
  # Mistakes that run through all that a speaker says of a vowel, and mistakes that people made.
  real:
    grid:
      noise: null
      dataset:
        Vowels:
          data: {format: table, path: vowels_train.csv, test_path: vowels_test.csv, group: speaker}
          noise: {rate: 0.3, by_group: true}
        Music:
          data: {format: table, path: music_train.csv, test_path: music_test.csv}
          forget_rate: 0.45
    report: {columns: [dataset], averages: null}
  # Where the validation labels are right, those rows alone are a rival.
  clean:
    config: {noise.val: false}
    variants:
      JoCoT+: *ours
      Clean rows alone: {method: benchmarks.rivals.classical:clean_rows}
    search: null
