"""The files of a power analysis, a simulation study, and a verdict on an inference or a rule."""

from pathlib import Path

import pandas as pd

from calibrant.referee.power import Power
from calibrant.referee.rules import RuleVerdict
from calibrant.referee.sbc import Calibration
from calibrant.referee.studies import Certification, Estimates
from calibrant.report import page, record, writer
from calibrant.report import power as wording


def html(power: Power) -> str:
    from calibrant.report import power_plots  # late, as it imports matplotlib

    template = page.templates().get_template("power.html")
    return template.render(power=power, wording=wording, charts=power_plots)


def write(result: Power | Calibration | RuleVerdict, out: Path) -> None:
    name, files = writer.RULE if isinstance(result, RuleVerdict) else writer.SBC, {}
    if isinstance(result, Power):
        name, files = writer.POWER, {writer.PAGE: writer.encoded(html(result))}
    files[name] = writer.encoded(record.dumps(record.plain(result), files))
    writer.publish(lambda: files, out)


def _tab_separated(table: pd.DataFrame) -> bytes:
    return writer.encoded(table.to_csv(sep="\t", na_rep="NA", index=False, lineterminator="\n"))


def write_study(result: Estimates | Certification, out: Path) -> None:
    name, files = writer.CERTIFY, {record.RESULTS: _tab_separated(result.table)}
    body = {key: value for key, value in vars(result).items() if not hasattr(value, "columns")}
    if isinstance(result, Estimates):
        name, files[writer.DIFFERENCES] = writer.ESTIMATE, _tab_separated(result.differences)
        body["failures"] = result.failures.astype(str).to_dict("records")
    files[name] = writer.encoded(record.dumps(body, files))
    writer.publish(lambda: files, out)
