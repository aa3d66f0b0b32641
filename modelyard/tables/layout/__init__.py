"""Find the table in a CSV file or a sheet as people lay it out: its header, and the rows that are no data."""
