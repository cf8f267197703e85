"""A second decoder, which follows docs/format*.md line by line and shares no code with csilink."""
