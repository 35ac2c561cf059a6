"""A dense layer of leaky integrate-and-fire neurons, trained through time."""
