"""A method with an upstream stage: a narrow student learns from a wide teacher.

The teacher is trained once for each seed, however many students need it. Both can resume.
"""

import torch
from after import TEST, TRAIN, VAL, accuracy, beside, network
from torch.nn.functional import cross_entropy

import engine


class Config(engine.Config):
    objective = "maximize val_accuracy"
    primary = "test_accuracy"

    width: int = 8
    epochs: int = 20


class StudentConfig(Config):
    temperature: float = 2.0

    def needs(self):
        return {"teacher": engine.Need(train, {"width": 64, "epochs": self.epochs})}


def train(config: Config, run: engine.Run):
    fit(config, run, *TRAIN)


def student(config: StudentConfig, run: engine.Run):
    upstream = run.inputs["teacher"]
    teacher = network(upstream.config.width).to(run.device)
    teacher.load_state_dict(upstream.weights["model"])
    points, _ = beside(teacher, *TRAIN)
    fit(config, run, points, (teacher(points).detach() / config.temperature).softmax(1))


def fit(config, run, points, targets):
    model = network(config.width).to(run.device)
    points, targets = beside(model, points, targets)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    if run.state is not None:
        model.load_state_dict(run.state["model"])
        optimizer.load_state_dict(run.state["optimizer"])
    for _ in range(run.step, config.epochs):
        for batch in torch.randperm(len(points)).split(64):
            optimizer.zero_grad()
            cross_entropy(model(points[batch]), targets[batch]).backward()
            optimizer.step()
        scores = {"val_accuracy": accuracy(model, *VAL), "test_accuracy": accuracy(model, *TEST)}
        run.report(scores, {"model": model.state_dict(), "optimizer": optimizer.state_dict()})
