"""The providers that run a model themselves. Those that call a service are in `models`."""
