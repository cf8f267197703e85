"""What csilink stores and sends: reports, model folders, arrays and pictures."""
