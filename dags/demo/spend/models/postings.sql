select * from read_csv('{{ env_var("AIRFLOW_HOME") }}/inbox/ledger.csv')
