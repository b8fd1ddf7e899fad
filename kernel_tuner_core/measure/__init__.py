"""Building, checking and timing variants, on any backend."""
