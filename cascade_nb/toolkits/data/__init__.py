"""Describing, querying and plotting tables."""
