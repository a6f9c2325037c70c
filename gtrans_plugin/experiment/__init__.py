"""`gtrans experiment`: `design` reads the file, `schedule` hands its jobs to a pool, and `report` makes the tables."""
