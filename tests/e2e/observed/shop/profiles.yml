shop:
  target: duck
  outputs:
    duck:
      type: duckdb
      path: "{{ env_var('AIRFLOW_HOME') }}/{{ env_var('FILE', 'shop') }}.duckdb"
    pg:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('WH_PORT') | as_number }}"
      user: postgres
      password: "{{ env_var('DBT_ENV_SECRET_PASSWORD') }}"
      dbname: "{{ env_var('WH_NAME') }}"
      schema: by_python
