"""Encoders: from values to spikes."""

from hybridsnn.encoders.base import Augmentation, Code, Encoder
from hybridsnn.encoders.binary import BinaryEncoder
from hybridsnn.encoders.csnn import CSNNEncoder
from hybridsnn.encoders.image import ImageEncoder
from hybridsnn.encoders.level import LevelEncoder
from hybridsnn.encoders.table import TableEncoder

__all__ = [
    "Augmentation",
    "BinaryEncoder",
    "CSNNEncoder",
    "Code",
    "Encoder",
    "ImageEncoder",
    "LevelEncoder",
    "TableEncoder",
]
