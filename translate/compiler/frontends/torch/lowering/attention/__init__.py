"""Finds attention and its gradients among plain ops, however they are spelt."""
