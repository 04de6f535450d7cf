"""`report`: write a page, or a spreadsheet of fixes."""

from pathlib import Path

from stock_pipeline.cli.file_arguments import write_output_file
from stock_pipeline.cli.output import print_line
from stock_pipeline.errors import UsageError
from stock_pipeline.factories import create_lake
from stock_pipeline.reporting.html import render_html
from stock_pipeline.reporting.listing_table import select_waiting_rows
from stock_pipeline.reporting.reader import read_report_data
from stock_pipeline.reporting.xlsx import render_xlsx
from stock_pipeline.settings.models import Settings


def write_report(
    settings: Settings, provider_filter: str | None, dealer_filter: str | None, output_path: Path
) -> None:
    if (suffix := output_path.suffix.lower()) not in {".html", ".htm", ".xlsx"}:
        raise UsageError(f"--out {output_path} must end in .html or .xlsx.")
    data = read_report_data(settings, create_lake(settings), provider_filter, dealer_filter)
    content = render_xlsx(data) if suffix == ".xlsx" else render_html(data).encode()
    write_output_file(output_path, content)
    print_line(
        f"Wrote {output_path}: {data.totals.unresolved_count:,} of {data.totals.listing_count:,} "
        "listings are unresolved."
    )
    if at_risk_count := data.listings.height - data.rejected.height:
        print_line(f"{at_risk_count:,} published listings are held or retain a previous key.")
    if waiting_count := select_waiting_rows(data).height:
        print_line(f"{waiting_count:,} listings need a fix that the dealer cannot make.")
    if not data.is_for_dealer:
        for dealer in data.rank_dealers().head(1).to_dicts():
            print_line(
                f"The most affected dealer is {dealer['dealer_id']}, "
                f"with {dealer['unresolved']:,} of {dealer['listings']:,}."
            )
