"""Convolutional networks of leaky integrate-and-fire neurons."""
