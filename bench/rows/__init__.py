"""The rows of the table: each measures something and holds it against its target."""
