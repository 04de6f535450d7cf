"""A dealer's real inventory, and the intact and damaged files that it exports."""

import itertools
from typing import NamedTuple

from stock_pipeline_tests.support.harness import COROLLA, HILUX, RANGER
from stock_pipeline_tests.support.scripted_autograb import make_vin

VEHICLES = {COROLLA: "Toyota,Corolla", HILUX: "Toyota,HiLux", RANGER: "Ford,Ranger"}
HEADER = "dealer_id,stock_no,vin,redbook_code,make,model,price,status\n"
DAMAGE_KINDS = ("truncated", "prices_scaled", "keys_shifted", "malformed_rows")
LISTING_COUNT = 24


class Listing(NamedTuple):
    stock_no: str
    vin: str
    key: str
    make_and_model: str
    price: int
    status: str = ""


class Export(NamedTuple):
    text: str
    listings: list[Listing]  # of the well-formed rows


class DealerModel:
    def __init__(self, dealer_id, has_vins):
        self.dealer_id, self._has_vins, self._serials = dealer_id, has_vins, itertools.count(100)
        self.listings = [self._create_listing() for _ in range(LISTING_COUNT)]

    def trade_listings(self, rng):
        """Reprice, sell, remove and replace a few listings, and restock to LISTING_COUNT."""
        listings = [listing for listing in self.listings if not listing.status]
        listings += [self._create_listing() for _ in range(LISTING_COUNT - len(listings))]
        for index in rng.sample(range(LISTING_COUNT), rng.randint(0, 4)):
            listing = listings[index]
            listings[index] = rng.choice(
                [
                    listing._replace(price=listing.price - 100),
                    listing._replace(status="sold"),
                    self._create_listing(),
                    self._create_listing()._replace(stock_no=listing.stock_no),
                ]
            )
        self.listings = listings

    def export_file(self, damage=None):
        listings, malformed_listings = self.listings, []
        match damage:
            case "truncated":
                listings = listings[:-11]
            case "prices_scaled":
                listings = [listing._replace(price=listing.price * 100) for listing in listings]
            case "keys_shifted":
                next_keys = {COROLLA: HILUX, HILUX: RANGER, RANGER: COROLLA}
                listings = [listing._replace(key=next_keys[listing.key]) for listing in listings]
            case "malformed_rows":
                listings, malformed_listings = listings[3:], listings[:3]
        rows = [
            *(f"{self._format_row(listing)},surplus,cells\n" for listing in malformed_listings),
            *(f"{self._format_row(listing)}\n" for listing in listings),
        ]
        return Export(HEADER + "".join(rows), listings)

    def _create_listing(self):
        serial = next(self._serials)
        key = list(VEHICLES)[serial % len(VEHICLES)]
        vin = make_vin(serial * 1_001) if self._has_vins else ""
        return Listing(f"S{serial}", vin, key, VEHICLES[key], 20_000 + serial)

    def _format_row(self, listing):
        return ",".join(map(str, [self.dealer_id, *listing]))
