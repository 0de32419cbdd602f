"""An import path of release 0.1. The code is in `cascade_nb.models`."""
