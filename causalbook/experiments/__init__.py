"""What the chapters call, a module for each table or figure: settings in, a tidy DataFrame out."""
