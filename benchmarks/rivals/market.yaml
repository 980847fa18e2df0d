# yaml-language-server: $schema=../../spec.schema.json
# The trivial baseline of the re-ID tables.
method: benchmarks.rivals.colours:stripes
config: {format: market1501}
report: {metrics: [test_map, test_rank1]}
