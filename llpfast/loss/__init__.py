"""The bag loss, on raw scores. Scores have one column for two classes, else one per class; these are the outputs."""

from llpfast.loss.bag_loss import BagLoss

__all__ = ["BagLoss"]
