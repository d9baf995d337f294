"""Rules from a graph to a graph. They need no runtime: shapes come in as data."""
