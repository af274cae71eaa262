"""From files and downloads to a `Market`."""
