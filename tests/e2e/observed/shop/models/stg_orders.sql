select * from {{ ref('trimmed') }}
