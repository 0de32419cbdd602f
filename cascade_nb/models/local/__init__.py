"""The embedded models, which need no key."""
