"""All that the result of a `cache=True` call can depend on, as the makings of its key."""
