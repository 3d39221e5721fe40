"""What an allocation must be, and the SQL that carries it out."""
