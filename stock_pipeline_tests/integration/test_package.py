import subprocess
import sys
import zipfile

from stock_pipeline_tests.support.harness import CHECKOUT


def test_wheel_contains_data_files_and_migrations(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=CHECKOUT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        instance_template = wheel.read("stock_pipeline/runner/dagster.yaml")
        names = wheel.namelist()
    assert instance_template == (CHECKOUT / "dagster.yaml").read_bytes()
    assert "stock_pipeline/reporting/templates/report.html" in names
    assert "stock_pipeline/storage/state/migrations/env.py" in names
