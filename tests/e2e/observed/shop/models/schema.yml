models:
  - name: orders
    columns:
      - name: id
        data_tests:
          - unique: {config: {tags: strict}}
          - not_null
      - name: status
        data_tests:
          - not_null: {config: {severity: warn}}
snapshots:
  - name: history
    relation: ref('report')
    config: {unique_key: n, strategy: check, check_cols: all}
