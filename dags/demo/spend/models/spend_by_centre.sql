select cost_centre, count(*) as postings from {{ ref('postings') }} group by cost_centre
