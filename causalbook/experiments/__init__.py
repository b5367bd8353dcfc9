"""One module for each figure, table or benchmark: settings in, a tidy DataFrame out."""
