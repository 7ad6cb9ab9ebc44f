"""A reader for each format of table. Each yields the rows in batches."""
