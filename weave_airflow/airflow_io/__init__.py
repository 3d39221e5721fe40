"""The only place that imports Airflow's insides, and that knows how its versions differ."""
