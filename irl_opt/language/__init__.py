"""What a declaration is made of, and what each part means. Nothing here knows a row or a column."""
