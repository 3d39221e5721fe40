{{ config(materialized='table') }}
select {{ var('column', 'id') }} as id, status from {{ ref('stg_orders') }}
