"""What dbt built and tested, from the files that it leaves."""
