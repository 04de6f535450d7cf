"""The config of the operator jobs. Each field is an option or argument of the job's command.

Every field has a default, because the Launchpad prefills only those that do.
"""

import dagster as dg
from pydantic import Field

# YAML reads 1001 as a number, and 00123 as an octal one.
_QUOTE_HINT = "Put a numeric value in quotes."


class ReleaseConfig(dg.Config):
    provider: str = Field(
        default="",
        description="The provider. Required for `all_dealers`, or if two have this `dealer`.",
    )
    dealer: str = Field(default="", description=f"The dealer to release. {_QUOTE_HINT}")
    all_dealers: bool = Field(
        default=False, description="Release every dealer of `provider`, instead of one `dealer`."
    )
    retained_keys: bool = Field(
        default=False, description="End key retention, instead of releasing holds."
    )


class OverrideConfig(dg.Config):
    vin: str = Field(
        default="",
        description="Override every listing with this VIN. Otherwise set `provider`, `dealer` "
        "and `stock_no`.",
    )
    provider: str = Field(default="", description="The provider of the one listing to override.")
    dealer: str = Field(default="", description=f"That listing's dealer. {_QUOTE_HINT}")
    stock_no: str = Field(default="", description=f"That listing's stock number. {_QUOTE_HINT}")
    key: str = Field(default="", description="The vehicle key, which must be in the catalogue.")
    note: str = Field(default="", description="The reason, which `explain_listing` shows.")
    remove: bool = Field(default=False, description="Remove the override, instead of setting it.")


class RollbackConfig(dg.Config):
    provider: str = Field(default="", description="The provider that delivered the file.")
    file: str = Field(
        default="", description="The file's `path` in `feed_files`, as a check message gives it."
    )


class ForgetConfig(dg.Config):
    search_term: str = Field(
        default="",
        description=f"The stock number, VIN or agvi whose responses to delete. {_QUOTE_HINT}",
    )
    not_found: bool = Field(
        default=False, description="Delete every not-found response, instead of `search_term`'s."
    )


class ExplainConfig(dg.Config):
    search_term: str = Field(
        default="",
        description=f"A stock number, VIN, registration, listing_id or key. {_QUOTE_HINT}",
    )
    provider: str = Field(default="", description="Search only this provider.")
    dealer: str = Field(default="", description=f"Search only this dealer. {_QUOTE_HINT}")
