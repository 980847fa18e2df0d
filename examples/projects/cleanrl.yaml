# yaml-language-server: $schema=../../spec.schema.json
# For vwxyzjn/cleanrl, by the last episodes and the interquartile mean.
python: ~/envs/rl
command: python cleanrl/ppo.py --seed {seed} {args}
metrics: {from: tensorboard, choose: {charts/episodic_return: each}}   # episodes may end at one step
config: {total-timesteps: 15000}
variants:
  PPO: {}
  No annealing: {no-anneal-lr: true}
  Raw advantages: {no-norm-adv: true}
grid: {env-id: [CartPole-v1, Acrobot-v1, MountainCar-v0]}
maximize: charts/episodic_return
select: {mean_of_last: 10}
seeds: 2
report:
  metrics: [charts/episodic_return]
  averages:
    env-id:
      IQM:
        statistic: iqm
        bounds:
          charts/episodic_return: {CartPole-v1: [0, 500], Acrobot-v1: [-500, 0], MountainCar-v0: [-200, 0]}
