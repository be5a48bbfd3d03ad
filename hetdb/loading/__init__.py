"""Plans a load of exports, and writes its cells."""
