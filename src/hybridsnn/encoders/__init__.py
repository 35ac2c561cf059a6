"""Encoders: from values to spikes."""

from hybridsnn.encoders.base import Augmentation, Code, Encoder
from hybridsnn.encoders.image import ImageEncoder
from hybridsnn.encoders.table import TableEncoder

__all__ = ["Augmentation", "Code", "Encoder", "ImageEncoder", "TableEncoder"]
