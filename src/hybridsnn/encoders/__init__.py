"""Encoders: from values to spikes."""

from hybridsnn.encoders.base import Augmentation, Code, Encoder
from hybridsnn.encoders.binary import BinaryEncoder
from hybridsnn.encoders.cnn import CNNEncoder
from hybridsnn.encoders.csnn import CSNNEncoder
from hybridsnn.encoders.gabor import GaborEncoder
from hybridsnn.encoders.image import ImageEncoder
from hybridsnn.encoders.level import LevelEncoder
from hybridsnn.encoders.series import SeriesEncoder
from hybridsnn.encoders.table import TableEncoder

__all__ = [
    "Augmentation",
    "BinaryEncoder",
    "CNNEncoder",
    "CSNNEncoder",
    "Code",
    "Encoder",
    "GaborEncoder",
    "ImageEncoder",
    "LevelEncoder",
    "SeriesEncoder",
    "TableEncoder",
]
