spend:
  target: demo
  outputs:
    demo:
      type: duckdb
      path: "{{ env_var('AIRFLOW_HOME') }}/spend.duckdb"
