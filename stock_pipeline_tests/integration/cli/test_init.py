from stock_pipeline.cli.commands.init import initialize_home


def test_init_new_directory_creates_home(pipeline, tmp_path):
    home = tmp_path / "new" / "home"
    assert pipeline.run_command("init", "--home", str(home)).returncode == 0
    assert sorted(path.name for path in home.iterdir()) == ["inbox", "reference", "stock.toml"]


def test_init_existing_settings_file_is_not_overwritten(tmp_path):
    (tmp_path / "stock.toml").write_text("# edited")
    initialize_home(tmp_path)
    assert (tmp_path / "stock.toml").read_text() == "# edited"
