"""The files in deploy/, validated without the services that they configure."""

import base64
import importlib
import json
import re
from fnmatch import fnmatchcase

import pytest
import yaml
from Crypto.PublicKey import RSA
from dagster._config import validate_config
from dagster._core.instance.config import dagster_instance_config

from stock_pipeline.factories import create_warehouse
from stock_pipeline.schemas.declarations import TIME
from stock_pipeline.schemas.published_tables import PUBLISHED_TABLES, STOCK_DEALERS
from stock_pipeline.schemas.views import VIEW_TABLES
from stock_pipeline.settings.loader import load_settings
from stock_pipeline.storage.snowflake_connection import PrivateKeyError
from stock_pipeline_tests.support.harness import CHECKOUT

LAUNCHERS = ["celery", "ecs", "kubernetes"]


@pytest.fixture(params=["deploy/example.env", "docs/production.md"])
def example_settings(request, tmp_path, monkeypatch):
    """Return the settings of each example, with a placeholder for each secret."""
    text = (CHECKOUT / request.param).read_text()
    if request.param.endswith(".env"):
        variables = dict(re.findall(r"(?m)^(STOCK_\w+)=(.*)", text))
    else:
        (tmp_path / "stock.toml").write_text(re.findall(r"(?s)```toml\n(.*?)```", text)[0])
        variables = {"STOCK_SNOWFLAKE__PRIVATE_KEY": ""}
    for name, value in variables.items():
        monkeypatch.setenv(name, value or "placeholder")
    return load_settings(tmp_path)


def read_yaml(relative_path):
    return yaml.safe_load((CHECKOUT / relative_path).read_text())


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_instance_config_run_launcher_matches_its_schema(launcher):
    config, _ = dagster_instance_config(str(CHECKOUT / "deploy" / launcher))
    launcher_config = config["run_launcher"]
    module = importlib.import_module(launcher_config["module"])
    schema = getattr(module, launcher_config["class"]).config_type()
    result = validate_config(schema, launcher_config["config"])
    assert result.success, result.errors


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_instance_config_uses_postgres_and_limits_of_checkout(launcher):
    config = read_yaml(f"deploy/{launcher}/dagster.yaml")
    del config["run_launcher"]
    assert list(config.pop("storage")) == ["postgres"]
    assert config.items() <= read_yaml("dagster.yaml").items()
    assert {"telemetry", "concurrency", "run_queue", "run_monitoring"} <= config.keys()


def test_compose_file_publishes_ports_on_loopback_only():
    services = read_yaml("deploy/compose.yaml")["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:3000:3000"]


def test_dbt_sources_declare_every_published_table_and_view():
    [source] = read_yaml("deploy/sources.yml")["sources"]
    expected_names = [table.name for table in (*PUBLISHED_TABLES, *VIEW_TABLES)]
    assert sorted(table["name"] for table in source["tables"]) == sorted(expected_names)


def test_dbt_freshness_test_uses_a_timestamp_of_stock_dealers():
    [source] = read_yaml("deploy/sources.yml")["sources"]
    [table] = [table for table in source["tables"] if "freshness" in table.get("config", {})]
    assert table["name"] == STOCK_DEALERS.name
    assert STOCK_DEALERS.schema[table["config"]["loaded_at_field"]] == TIME


def test_example_settings_keep_shared_files_in_s3_within_iam_policy(example_settings):
    statements = json.loads((CHECKOUT / "deploy/aws/iam-policy.json").read_text())["Statement"]
    required_grants = [
        ("s3:GetObject", f"{example_settings.inbox.url}/dms/stock.csv"),
        ("s3:PutObject", f"{example_settings.lake.url}/published/dms/manifest.json"),
        ("s3:PutObject", example_settings.resolve.overrides),
    ]
    for action, url in required_grants:
        patterns = [
            pattern
            for statement in statements
            if action in statement["Action"]
            for pattern in statement["Resource"]
        ]
        arn = url.replace("s3://", "arn:aws:s3:::")
        assert any(fnmatchcase(arn, pattern) for pattern in patterns), url


def test_snowflake_script_user_defaults_allow_sync_to_example_schema(example_settings):
    script = re.sub(r"--.*", "", (CHECKOUT / "deploy/snowflake.sql").read_text())
    statements = [" ".join(statement.split()) for statement in script.split(";")]
    user, database = example_settings.snowflake.user, example_settings.warehouse.database
    schema = f"{database}.{example_settings.warehouse.schema_name}"
    [user_statement] = [s for s in statements if s.startswith(f"CREATE USER IF NOT EXISTS {user} ")]
    properties = dict(re.findall(r"(\w+) = (\S+)", user_statement))
    role, warehouse = properties["DEFAULT_ROLE"], properties["DEFAULT_WAREHOUSE"]
    expected_statements = {
        f"GRANT ROLE {role} TO USER {user}",
        f"GRANT USAGE ON WAREHOUSE {warehouse} TO ROLE {role}",
        f"GRANT USAGE ON DATABASE {database} TO ROLE {role}",
        f"GRANT USAGE, CREATE TABLE, CREATE VIEW ON SCHEMA {schema} TO ROLE {role}",
    }
    assert expected_statements - set(statements) == set()


def test_snowflake_private_key_variable_in_base64_logs_in(pipeline, backends, monkeypatch):
    backends.use_snowflake_warehouse()
    pipeline.update_settings("snowflake", password="")
    pem = RSA.generate(2048).export_key(pkcs=8)
    monkeypatch.setenv("STOCK_SNOWFLAKE__PRIVATE_KEY", base64.b64encode(pem).decode())
    create_warehouse(pipeline.settings, None).check_access()
    monkeypatch.setenv("STOCK_SNOWFLAKE__PRIVATE_KEY", pem.decode().splitlines()[0])
    with pytest.raises(PrivateKeyError):  # what an env file gives for an unencoded key
        create_warehouse(pipeline.settings, None).check_access()
