"""A Hydra script that knows nothing of engine."""

import logging

import hydra
from sklearn.datasets import load_digits


@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(cfg):
    x, y = load_digits(return_X_y=True)
    model = hydra.utils.instantiate(cfg.model, random_state=cfg.seed).fit(x[:800], y[:800])
    val, test = model.score(x[800:1200], y[800:1200]), model.score(x[1200:], y[1200:])
    logging.info(f"val_acc={val} test_acc={test}")


if __name__ == "__main__":
    main()
