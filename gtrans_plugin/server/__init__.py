"""`gtrans serve`: model folders behind LibreTranslate's API."""
