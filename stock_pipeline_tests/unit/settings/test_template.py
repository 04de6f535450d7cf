import re
import tomllib

from stock_pipeline.settings.feeds import ProviderSettings
from stock_pipeline.settings.loader import load_settings
from stock_pipeline.settings.models import Settings
from stock_pipeline.settings.template import render_template


def uncomment_settings(template):
    return re.sub(r"(?m)^# (?=\w+ = |\[)", "", template)


def test_render_template_unmodified_loads_as_defaults(tmp_path):
    (tmp_path / "stock.toml").write_text(render_template())
    assert load_settings(tmp_path) == Settings(home=tmp_path)


def test_render_template_uncommented_loads_as_defaults(tmp_path):
    (tmp_path / "stock.toml").write_text(uncomment_settings(render_template()))
    fields = {"warranty": {"headers": ["Warranty"]}}
    expected = Settings(home=tmp_path, fields=fields, providers={"easycars": ProviderSettings()})
    assert load_settings(tmp_path) == expected


def test_render_template_uncommented_contains_every_setting():
    fields = {"warranty": {"headers": ["Warranty"]}}
    expected = Settings(fields=fields, providers={"easycars": ProviderSettings()}).model_dump(
        mode="json"
    )
    assert tomllib.loads(uncomment_settings(render_template())) == expected
