"""A substitute for the Dagster daemon that evaluates the sensor on demand."""

import dagster as dg

from stock_pipeline.defs.partitions import PROVIDER_PARTITIONS_NAME
from stock_pipeline.scheduling.run_spec import JobName, RunSpec


class SensorDriver:
    def __init__(self, pipeline):
        self.pipeline, self.cursor, self.result, self.summaries = pipeline, None, None, []
        pipeline.instance = pipeline.open_home_instance()

    def run_tick(self, launch=True):
        """Evaluate the sensor, and return the provider or job name of each run that it requests."""
        pipeline = self.pipeline
        sensor = pipeline.definitions.resolve_sensor_def("inbox_sensor")
        # Like the daemon, build only the sensor's own resources: the run guard requires a run.
        resources = {
            key: pipeline.definitions.resources[key] for key in sensor.required_resource_keys
        }
        with dg.build_sensor_context(
            pipeline.instance,
            self.cursor,
            definitions=pipeline.definitions,
            resources=resources,
            instance_ref=pipeline.instance.get_ref(),
        ) as context:
            self.result = sensor.evaluate_tick(context)
        self.cursor = self.result.cursor
        for request in self.result.dynamic_partitions_requests:
            pipeline.instance.add_dynamic_partitions(
                PROVIDER_PARTITIONS_NAME, request.partition_keys
            )
        requests = self.result.run_requests
        if launch:
            self.summaries += [self.launch_run(request) for request in requests]
        return [request.partition_key or request.job_name for request in requests]

    def launch_run(self, request):
        op_config = {name: op["config"] for name, op in request.run_config["ops"].items()}
        spec = RunSpec(
            JobName(request.job_name), request.partition_key, op_config=op_config, tags=request.tags
        )
        return self.pipeline.execute_spec(spec)
