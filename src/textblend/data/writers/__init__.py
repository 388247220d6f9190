"""Writing predictions, one row for each input row, as JSON Lines, CSV, TSV or Parquet."""
