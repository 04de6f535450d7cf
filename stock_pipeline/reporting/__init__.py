"""The report on unresolved stock, as an HTML page and as a spreadsheet for a dealer."""
