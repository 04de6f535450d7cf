load_from:
  - python_module:
      module_name: stock_pipeline.definitions
      location_name: stock_pipeline
