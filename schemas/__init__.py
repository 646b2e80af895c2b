"""Names, settings and stored formats that the other folders share."""
