"""One folder for each kind of database, behind `Engine` and the registry."""
