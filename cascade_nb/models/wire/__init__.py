"""The three HTTP protocols that hosted models speak."""
