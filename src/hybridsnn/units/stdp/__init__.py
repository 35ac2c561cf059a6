"""An excitatory and inhibitory layer that learns by STDP."""
