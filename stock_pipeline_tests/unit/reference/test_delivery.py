import pytest

from stock_pipeline.checks.reference import check_reference_integrity
from stock_pipeline.errors import InvalidFileError
from stock_pipeline.reference.delivery import build_catalogue, find_undescribed_keys
from stock_pipeline.reference.parsers import TableFile
from stock_pipeline.schemas.reference_tables import VEHICLES

TABLES = {
    "VEVehicle": (
        "VehicleKey,MakeCode,FamilyCode,VehicleTypeCode,YearGroup,Description,"
        "TradeMin,PrivateMax,AvgWholesale,GoodRetail\n"
        "K1,TOYO,CROWN,PS,2020,Royal,1,2,3,4\n"
        "K2,ford,CROWN,PS,2011,LX,1,2,3,4\n"
        "K3,FORD,FALCON,LC,2012,XR6,1,2,3,4\n"
        "K4,TOYO,CROWN,LC,2021,Van,1,2,3,4\n"
    ),
    "VEMake": "MakeCode|Description\nTOYO|Toyota\nFORD|Ford\n",
    "VEFamily": (
        "MakeCode,FamilyCode,VehicleTypeCode,Description\n"
        "TOYO,CROWN,PS,Crown\n"
        "FORD,CROWN,PS,Crown Victoria\n"
        "FORD,FALCON,PS,Falcon\n"
        "FORD,FALCON,LC,Falcon Ute\n"
    ),
}


def build_vehicles(valuation_columns=(), **tables):
    files = {name: TableFile(name, text.encode()) for name, text in (TABLES | tables).items()}
    return build_catalogue(files, valuation_columns)


def test_build_catalogue_repeated_family_code_is_matched_by_make_and_vehicle_type():
    vehicles = build_vehicles()
    assert vehicles.select(VEHICLES.names).rows() == [
        ("K1", "Toyota", "Crown", 2020),
        ("K2", "Ford", "Crown Victoria", 2011),
        ("K3", "Ford", "Falcon Ute", 2012),
        ("K4", "Toyota", "Crown", 2021),
    ]
    assert vehicles.columns[4:] == ["make_code", "family_code", "vehicletypecode", "description"]


def test_build_catalogue_named_valuation_column_is_the_only_one_retained():
    vehicles = build_vehicles(["Private_Max"])
    assert set(vehicles.columns) - set(build_vehicles().columns) == {"privatemax"}
    assert vehicles["privatemax"].to_list() == ["2"] * 4


def test_build_catalogue_unknown_or_ambiguous_family_has_null_model_and_warns():
    families = "MakeCode,FamilyCode,Description\nTOYO,CROWN,Crown\nFORD,FALCON,A\nFORD,FALCON,B\n"
    vehicles = build_vehicles(VEFamily=families)
    assert vehicles["model"].to_list() == ["Crown", None, None, "Crown"]
    check = check_reference_integrity(VEHICLES, None, [], find_undescribed_keys(vehicles))
    assert (check.passed, check.is_error) == (False, False)
    assert check.metrics == {"undescribed_key_count": 2}


@pytest.mark.parametrize("text", ["MakeCode,Description\n", "MakeCode,Name\nTOYO,Toyota\n"])
def test_build_catalogue_invalid_table_raises_with_its_name(text):
    with pytest.raises(InvalidFileError, match="VEMake"):
        build_vehicles(VEMake=text)
