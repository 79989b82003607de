"""Reading and counting on a Dask cluster."""
