"""What users call. It assembles the layers around the loop."""
