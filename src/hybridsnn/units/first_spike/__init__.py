"""The first-spike unit: Mostafa's neuron, with a reference spike and a deadline."""
