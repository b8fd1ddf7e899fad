"""The files that results and problems are kept in."""
