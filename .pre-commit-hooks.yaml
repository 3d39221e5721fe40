- id: weave-check
  name: Weave
  description: Finds broken SQL sources, missing dependencies and duplicates in Airflow DAGs.
  # The DAG files import the project's own packages, so this runs in the project's own environment.
  language: system
  entry: weave check
  args: [dags, --offline]
  # A table's writer may be in any file, so the whole folder is checked.
  pass_filenames: false
  files: \.(py|sql)$
