"""What the commands print with: text, tables and a spinner."""
