"""Tools that work out of the box. Their libraries load on first use."""
