"""The command line. It imports little, so that `--help` is quick."""

import re
import signal
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig

from viv.pipeline.sweeper import reporting_errors

PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package, and a checkout beside it.
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"


def task(config: DictConfig) -> None:
    """One Hydra job: a single run, or a cluster task with its share of a sweep."""
    from viv.pipeline import app, cluster

    if "shard" in config:
        cluster.run_shard(config.shard)
    else:
        with reporting_errors():
            app.run_single(config, HydraConfig.get())


def main(arguments: list[str] | None = None) -> None:
    sys.argv[1:] = map(_relaxed, sys.argv[1:] if arguments is None else arguments)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    sys.path.append(str(PACKAGE / "pipeline" / "plugins"))
    hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")(task)()


def _relaxed(argument: str) -> str:
    """Spare the user two of Hydra's rules.

    A method's defaults live in its constructor and not in its YAML file, so overriding one
    has to add the key. And Hydra's grammar wants quotes around a path or a column name with
    an accent or a symbol in it.
    """
    match = re.fullmatch(
        r"((?:dataset|generator|backbone)\.\w+|output_dir)=(.*)", argument, re.DOTALL
    )
    if not match:
        return argument
    key, value = match.groups()
    try:
        OverridesParser.create().parse_override(argument)
    except HydraException:
        if value.startswith("[") and value.endswith("]"):
            value = f"[{','.join(_quoted(item.strip()) for item in value[1:-1].split(','))}]"
        else:
            value = _quoted(value)
    return f"++{key}={value}"


def _quoted(text: str) -> str:
    return text if text[:1] in ("'", '"') else "'" + text.replace("'", "\\'") + "'"
