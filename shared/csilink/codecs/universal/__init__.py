"""`universal`: one model for every panel and subband count, whose tables are generated."""
