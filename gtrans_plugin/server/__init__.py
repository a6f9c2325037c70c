"""`gtrans serve`: model folders behind LibreTranslate's API, and a page for people."""
