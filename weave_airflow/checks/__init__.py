"""The engine, and one file for each rule in a folder for its family."""
