"""Generate synthetic Redbook reference data: vehicles, mappings and cipher keys."""

import base64
import random
import string
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
from Crypto.Cipher import DES
from Crypto.Util.Padding import pad

from stock_pipeline.schemas.reference_tables import CIPHER_KEYS, LEGACY_MAP, NVIC_MAP, VEHICLES

_BODY_TYPES_BY_MAKE_AND_MODEL = {
    "Toyota": {"Corolla": "Hatch", "HiLux": "Ute", "RAV4": "SUV", "Camry": "Sedan"},
    "Mazda": {"CX-5": "SUV", "BT-50": "Ute", "Mazda3": "Hatch"},
    "Ford": {"Ranger": "Ute", "Everest": "SUV"},
    "Hyundai": {"i30": "Hatch", "Tucson": "SUV", "Kona": "SUV"},
    "Mitsubishi": {"Triton": "Ute", "Outlander": "SUV"},
    "Subaru": {"Forester": "SUV", "Outback": "Wagon"},
    "Volkswagen": {"Golf": "Hatch", "Amarok": "Ute"},
    "Škoda": {"Octavia": "Wagon"},
}
_GRADES = ("Base", "Sport", "Touring", "Premium")
_YEARS = range(2012, 2027)


@dataclass(frozen=True)
class Vehicle:
    key: str
    legacy_key: str
    nvic: str
    agvi: str
    make: str
    model: str
    year: int
    grade: str
    body: str


def encrypt_key(plaintext: str, cipher_key: str) -> str:
    """Encrypt `plaintext` with DES-CBC, with `cipher_key` as key and IV, and return base64."""
    secret = cipher_key.encode()
    cipher = DES.new(secret, DES.MODE_CBC, iv=secret)
    return base64.b64encode(cipher.encrypt(pad(plaintext.encode(), DES.block_size))).decode()


class Catalogue:
    def __init__(self, rng: random.Random) -> None:
        """Create a vehicle for each model, year and grade, and draw cipher keys from `rng`."""
        variants = [
            (make, model, year, grade, body)
            for make, models in _BODY_TYPES_BY_MAKE_AND_MODEL.items()
            for model, body in models.items()
            for year in _YEARS
            for grade in _GRADES
        ]
        self.vehicles = [_build_vehicle(index, *variant) for index, variant in enumerate(variants)]
        self.cipher_keys = ["".join(rng.choices(string.ascii_letters, k=8)) for _ in range(6)]

    def write_tables(self, directory: Path, today: date) -> None:
        """Write the four Redbook tables to `directory` as CSV files.

        The first cipher key is effective from the month of `today`, and each following key from
        one month earlier.
        """
        vehicles = pl.DataFrame(self.vehicles).rename({"key": "vehicle_key"})
        month_offsets = pl.format("-{}mo", pl.int_range(pl.len()))
        tables = {
            VEHICLES: vehicles.select(*VEHICLES.names, "grade", "body"),
            LEGACY_MAP: vehicles.select(legacy_vehicle_key="legacy_key", vehicle_key="vehicle_key"),
            NVIC_MAP: vehicles.select(NVIC_MAP.names),
            CIPHER_KEYS: pl.DataFrame({"cipher_key": self.cipher_keys}).with_columns(
                effective_date=pl.lit(today.replace(day=1)).dt.offset_by(month_offsets)
            ),
        }
        for table, rows in tables.items():
            rows.write_csv(directory / f"{table.name}.csv")


def _build_vehicle(index: int, make: str, model: str, year: int, grade: str, body: str) -> Vehicle:
    """Return a vehicle whose identifiers are derived from `index`, which makes them unique."""
    make_code = make.replace("Š", "S")[:4].upper()
    serial = "".join(
        string.ascii_uppercase[index // 26**exponent % 26] for exponent in (3, 2, 1, 0)
    )
    return Vehicle(
        key=f"AUV{make_code}{year}{serial}",
        legacy_key=f"{make_code}{index:04}",
        nvic=f"0{index:04X}N",
        agvi=str(4_800_000_000_000_000 + index * 7_919_000_003),
        make=make,
        model=model,
        year=year,
        grade=grade,
        body=body,
    )
