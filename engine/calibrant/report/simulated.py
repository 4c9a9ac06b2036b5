"""The files of a power analysis, and of a simulation-based calibration."""

from pathlib import Path

from calibrant.referee.power import Power
from calibrant.referee.sbc import Calibration
from calibrant.report import page, record, writer
from calibrant.report import power as wording


def html(power: Power) -> str:
    from calibrant.report import power_plots  # late, as it imports matplotlib

    template = page.templates().get_template("power.html")
    return template.render(power=power, wording=wording, charts=power_plots)


def write(result: Power | Calibration, out: Path) -> None:
    name, files = writer.SBC, {}
    if isinstance(result, Power):
        name, files = writer.POWER, {writer.PAGE: writer.encoded(html(result))}
    files[name] = writer.encoded(record.dumps(record.plain(result), files))
    writer.publish(lambda: files, out)
