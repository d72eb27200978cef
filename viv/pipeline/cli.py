"""The command line. It imports little, so that `--help` is quick."""

import argparse
import re
import signal
import sys

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig

from viv.pipeline.defaults import CONF, PACKAGE, register_resolver
from viv.pipeline.jobs import job_of
from viv.pipeline.startup import import_libraries
from viv.pipeline.sweeper import reporting_errors

COLUMN_KEYS = (
    *("outcome", "treatment", "covariates", "instruments", "hidden"),
    *("absorb", "weights", "cluster", "categorical", "missing"),
)


def task(config: DictConfig) -> float | None:
    """One Hydra job: a single run, a trial of a search, or a cluster task's share of a sweep."""
    import_libraries()
    from viv.pipeline import app, cluster

    register_resolver()  # a launcher may have started a new process
    if "shard" in config:
        cluster.run_shard(config.shard)
        return None
    with reporting_errors():
        return app.run_single(job_of(config), HydraConfig.get().mode == RunMode.MULTIRUN)


def main(arguments: list[str] | None = None) -> None:
    sys.argv[1:] = map(_relaxed, sys.argv[1:] if arguments is None else arguments)
    if re.search(r"(^| )(--cfg|-c)[ =]job( |$)", " ".join(sys.argv[1:])):
        sys.argv.append("--resolve")  # values, and not `${default:...}`
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    sys.path.append(str(PACKAGE / "pipeline" / "plugins"))
    register_resolver()
    # argparse checks that a flag's help is text, and Hydra 1.3 gives one of its flags an object.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")(task)()


def _relaxed(argument: str) -> str:
    """Spare the user two of Hydra's rules.

    A user's config need not list every setting, nor does `trainer`, so an override may have to
    add its key. And Hydra's grammar wants quotes around a path or a column name with an accent
    or a symbol in it. A column's name is never an interpolation.
    """
    keys = r"(?:dataset|generator|backbone|trainer)\.[\w.]+|output_dir"
    if not (match := re.fullmatch(rf"\+?({keys})=(.*)", argument, re.DOTALL)):
        return argument
    key, value = match.groups()
    if key.removeprefix("dataset.") in COLUMN_KEYS:
        value = value.replace("${", "\\${")
    try:
        OverridesParser.create().parse_override(f"{key}={value}")
    except HydraException:
        if value.startswith("[") and value.endswith("]"):
            value = f"[{','.join(_quoted(item.strip()) for item in value[1:-1].split(','))}]"
        else:
            value = _quoted(value)
    return f"++{key}={value}"


def _quoted(text: str) -> str:
    return text if text[:1] in ("'", '"') else "'" + text.replace("'", "\\'") + "'"
