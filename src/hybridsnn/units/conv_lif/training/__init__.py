"""Training convolutional LIF networks. Everything here needs PyTorch."""
