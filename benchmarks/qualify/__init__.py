"""Checks a GPU machine that has torch, torchvision and timm, and no Ray, MLflow or network."""
