# The published tables as dbt sources. Set `database` and `schema` to match the [warehouse] settings.
version: 2

sources:
  - name: stock
    database: analytics
    schema: stock
    tables:
      # Test freshness here, because stock_int.published_at changes only when a dealer's rows do.
      - name: stock_dealers
        config:
          loaded_at_field: last_file_at
          freshness:
            warn_after: { count: 26, period: hour }
      - name: stock_int
      - name: stock_rejected
      - name: stock_events
      - name: feed_files
      - name: autograb_usage
      - name: monitoring_stock_redbook_vehicle_key_resolution_tracking_view
      - name: stock_daily
      - name: stock_history
      - name: stock_changes
      - name: stock_vehicles
