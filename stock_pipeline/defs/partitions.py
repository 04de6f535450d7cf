"""The partitions: one per provider for live stock, and one per day for history."""

import dagster as dg

from stock_pipeline.settings.models import Settings

PROVIDER_PARTITIONS_NAME = "providers"
provider_partitions = dg.DynamicPartitionsDefinition(name=PROVIDER_PARTITIONS_NAME)


def build_daily_partitions(settings: Settings) -> dg.DailyPartitionsDefinition:
    return dg.DailyPartitionsDefinition(
        start_date=str(settings.history.first_day),
        timezone=settings.timezone.key,
        end_offset=1,  # includes the current, incomplete day
    )
