"""The Hydra sweeper. It expands a sweep as Hydra's own does, but composes far fewer configs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from viv.errors import InputError


@contextmanager
def reporting_errors() -> Iterator[None]:
    """One line for bad input or an interrupt, in place of a traceback."""
    try:
        yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        sys.exit(130)


class CellSweeper(Sweeper):
    def __init__(self, max_jobs: int, params: dict[str, str] | None = None) -> None:
        self.max_jobs, self.params = max_jobs, params or {}

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context, task_function, config
        )

    def sweep(self, arguments: list[str]) -> Any:
        assert (
            self.hydra_context is not None and self.config is not None and self.launcher is not None
        )
        loader, master = self.hydra_context.config_loader, self.config
        overrides = OverridesParser.create(config_loader=loader).parse_overrides(
            [*(f"{key}={value}" for key, value in self.params.items()), *arguments]
        )

        @cache
        def compose(*overrides: str) -> tuple[Any, dict[str, str]]:
            config = loader.load_sweep_config(master, list(overrides))
            keys = [str(key) for key in config if key != "hydra"]
            plain = OmegaConf.to_container(OmegaConf.masked_copy(config, keys))
            return plain, dict(config.hydra.runtime.choices)

        def job(overrides: list[str]) -> tuple[dict[str, Any], dict[str, str], list[str]]:
            """Composing takes 0.1 s, so the seed and the backbone are merged in afterwards."""
            config, choices = compose(*_without(overrides, "seed", "backbone"))
            other, other_choices = compose(*_without(overrides, "seed", "generator", "dataset"))
            config = config | {"backbone": other["backbone"]}
            config["seed"] = dict(each.partition("=")[::2] for each in overrides).get(
                "seed", config["seed"]
            )
            return config, choices | {"backbone": other_choices["backbone"]}, overrides

        jobs = [job(each) for each in BasicSweeper.split_arguments(overrides, None)[0]]
        on_cluster = not type(self.launcher).__module__.startswith("hydra._internal.")
        with reporting_errors():
            from viv.pipeline import app, cluster

            launch = (
                cluster.Cluster(self.launcher, master.hydra.sweep.dir, self.max_jobs)
                if on_cluster
                else None
            )
            app.run_sweep(jobs, launch)


def _without(overrides: list[str], *keys: str) -> list[str]:
    return [each for each in overrides if each.partition("=")[0] not in keys]
