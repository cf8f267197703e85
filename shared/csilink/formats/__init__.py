"""What csilink stores and sends: reports, arrays, tables and pictures."""
