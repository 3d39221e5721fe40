models:
  - name: postings
    columns:
      - name: cost_centre
        data_tests: [not_null]
