"""Declare the reference tables: Redbook's deliveries and the overrides."""

from stock_pipeline.schemas.declarations import DAY, INTEGER, TEXT, Column, Table

VEHICLES = Table(
    "redbook_vehicles",
    "One row per vehicle in Redbook's catalogue. Additional source columns are retained as text.",
    (
        Column("vehicle_key", TEXT, "The Redbook vehicle key."),
        Column("make", TEXT, "The vehicle's make."),
        Column("model", TEXT, "The vehicle's model."),
        Column("year", INTEGER, "The vehicle's year in the catalogue."),
    ),
)
LEGACY_MAP = Table(
    "redbook_legacy_map_int",
    "One row per mapping from a legacy key to a vehicle key.",
    (
        Column("legacy_vehicle_key", TEXT, "The Redbook key in the 8-character legacy format."),
        *VEHICLES.select_columns("vehicle_key"),
    ),
)
NVIC_MAP = Table(
    "redbook_vehicle_key_nvic_mappings",
    "One row per mapping from an NVIC to a vehicle key.",
    (
        Column("nvic", TEXT, "The National Vehicle Identification Code (NVIC)."),
        *VEHICLES.select_columns("vehicle_key"),
    ),
)
CIPHER_KEYS = Table(
    "redbook_cipher_key_int",
    "One row per monthly cipher key, newest first. The key material is never written to the lake.",
    (Column("effective_date", DAY, "The date from which Redbook encrypts with this cipher key."),),
)
REDBOOK_TABLES = (VEHICLES, LEGACY_MAP, NVIC_MAP, CIPHER_KEYS)

OVERRIDES = Table(
    "overrides",
    "One row per manual override in overrides.csv. "
    "An override assigns a vehicle key ahead of every resolution rule.",
    (
        Column("vin", TEXT, "The VIN to match, if the override applies by VIN."),
        Column(
            "provider",
            TEXT,
            "The provider to match. With `dealer_id` and `stock_no`, it identifies one listing.",
        ),
        Column("dealer_id", TEXT, "The dealer of the listing to match."),
        Column("stock_no", TEXT, "The stock number of the listing to match."),
        Column("vehicle_key", TEXT, "The vehicle key to assign. Null excludes the listing."),
        Column("note", TEXT, "A free-text explanation of the override."),
        Column(
            "replaces_key", TEXT, "A retired key that `vehicle_key` replaces for every listing."
        ),
    ),
)
REFERENCE_TABLES = (*REDBOOK_TABLES, OVERRIDES)  # shared by all providers
