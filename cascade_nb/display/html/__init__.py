"""HTML that needs no kernel, widget state or trust."""
