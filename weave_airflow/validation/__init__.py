"""Whether SQL compiles, given what earlier tasks will have made."""
