"""SQL functions written in Python: Arrow adapters around the numerics in `hetdb.stats`."""
