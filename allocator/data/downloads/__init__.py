"""Yahoo and FRED, behind one cache."""
