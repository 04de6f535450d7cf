# Each run is an ECS task, with the image, role, network and environment of the daemon's task.

run_launcher:
  module: dagster_aws.ecs
  class: EcsRunLauncher
  config:
    use_current_ecs_task_config: true
    run_resources:
      cpu: "2048"
      memory: "8192"

# A postgresql+psycopg2:// URL: Dagster installs that driver, which is not SQLAlchemy's default.
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL

telemetry:
  enabled: false

nux:
  enabled: false

# At most five runs at once, and one for each provider. Runs from the command line skip this
# queue, so every run also takes locks that hold the same limits.
run_coordinator:
  module: dagster
  class: QueuedRunCoordinator
  config:
    max_concurrent_runs: 5
    dequeue_interval_seconds: 1
    tag_concurrency_limits:
      - key: dagster/partition
        value:
          applyLimitPerUniqueValue: true
        limit: 1

# Fails a run that never starts, or that outlives its `dagster/max_runtime`.
run_monitoring:
  enabled: true

# The steps log through Dagster and print nothing, and capturing output costs processes per run.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# Every event is still recorded. This keeps them from being printed as well.
python_logs:
  python_log_level: INFO

retention:
  sensor:
    purge_after_days:
      skipped: 1
      success: 30
      failure: 30
