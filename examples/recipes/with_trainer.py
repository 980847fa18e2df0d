"""A script for Hugging Face's Trainer that knows nothing of engine. It downloads nothing."""

from sklearn.datasets import load_digits
from transformers import (
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    ViTConfig,
    ViTForImageClassification,
    set_seed,
)


def accuracy(found):
    return {"accuracy": (found.predictions.argmax(1) == found.label_ids).mean()}


if __name__ == "__main__":
    (args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
    set_seed(args.seed)
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype("float32")
    rows = [{"pixel_values": x, "labels": y} for x, y in zip(images, digits.target, strict=True)]
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 1}
    config = ViTConfig(image_size=8, patch_size=4, num_channels=1, num_labels=10, **sizes)
    trainer = Trainer(
        ViTForImageClassification(config),
        args,
        train_dataset=rows[:800],
        eval_dataset=rows[800:1200],
        compute_metrics=accuracy,
    )
    trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
    trainer.evaluate(rows[1200:], metric_key_prefix="test")
