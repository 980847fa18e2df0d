# yaml-language-server: $schema=../../spec.schema.json
# For cure-lab/LTSF-Linear, in a Python of its own. The script fixes its seed.
python: ~/envs/py38
command: python run_longExp.py --is_training 1 --model_id run --itr 1 --num_workers 0 {args}
config: {root_path: dataset, data_path: ETTh1.csv, data: ETTh1, seq_len: 336, enc_in: 7, learning_rate: 0.005}
variants:
  Linear: {model: Linear}
  NLinear: {model: NLinear}
  DLinear: {model: DLinear}
grid: {pred_len: [96, 192]}
report:
  metrics: [mse, mae]
  minimize: [mse, mae]
  digits: 3
  quoted:
    FEDformer:
      - {source: "Zeng et al. 2023, Table 2"}
      - {where: {pred_len: 96}, mse: 0.376, mae: 0.419}
      - {where: {pred_len: 192}, mse: 0.420, mae: 0.448}
