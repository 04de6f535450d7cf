"""The base class of a settings section, and the value types that sections share.

The docstring below a setting is its description in docs/settings.md and in the stock.toml template.
"""

import json
import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr


def require_pattern(pattern: str, expected: str) -> AfterValidator:
    """Return a validator that requires a full match of `pattern`, which `expected` describes."""

    def validate_text(value: str | SecretStr) -> str | SecretStr:
        text = value.get_secret_value() if isinstance(value, SecretStr) else value
        if not re.fullmatch(pattern, text):
            raise ValueError(f"the value should be {expected}")
        return value

    return AfterValidator(validate_text)


def parse_list(value: object) -> object:
    """Parse a string `value` as a JSON array or as whitespace-separated items."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.lstrip().startswith("[") else value.split()


PATH_OR_S3_URL_PATTERN = r"s3://[^/]+.*|(?!\w+://).+"

type Ratio = Annotated[float, Field(ge=0, le=1)]
type PositiveDuration = Annotated[float, Field(gt=0, le=100_000)]
type NonEmptyStr = Annotated[str, Field(min_length=1)]
type PathOrUrl = Annotated[
    str, require_pattern(PATH_OR_S3_URL_PATTERN, "a local path or s3://bucket/path")
]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        hide_input_in_errors=True,
    )
