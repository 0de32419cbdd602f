"""The one check of numbers, which the view and the embedded models share."""
