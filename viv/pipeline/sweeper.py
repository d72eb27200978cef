"""The Hydra sweeper. Hydra composes each cell's config, and viv then runs the cells together."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from viv.errors import InputError
from viv.pipeline.jobs import Job, jobs_over_seeds
from viv.pipeline.startup import import_libraries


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
    """`params` is a grid, as for Hydra's own sweeper. It is read from each composed config, so
    that experiments with grids of their own can be swept too."""

    def __init__(self, max_jobs: int, params: dict[str, str] | None = None) -> None:
        self.max_jobs = max_jobs

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.loader, self.master = hydra_context.config_loader, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context, task_function, config
        )

    def sweep(self, arguments: list[str]) -> Any:
        hydra = self.master.hydra
        with reporting_errors():
            jobs = list(self._jobs(self._parse(arguments), with_grid=True))
            import_libraries()
            from viv.pipeline import app, cluster

            assert self.launcher is not None
            local = hydra.runtime.choices["hydra/launcher"] == "basic"
            app.run_sweep(
                jobs,
                None if local else cluster.Cluster(self.launcher, hydra.sweep.dir, self.max_jobs),
            )

    def _jobs(self, overrides: dict[str, Override], with_grid: bool) -> Iterator[Job]:
        """The command line comes before an experiment's grid, key by key."""
        seed = overrides.get("seed")
        axes = [_values(each) for each in overrides.values() if each is not seed]
        for chosen in product(*axes):
            config = self.loader.load_sweep_config(self.master, list(chosen))
            if with_grid and (params := config.hydra.sweeper.params):
                grid = self._parse([f"{key}={value}" for key, value in params.items()])
                given = self._parse(list(chosen)) | ({"seed": seed} if seed else {})
                yield from self._jobs(grid | given, with_grid=False)
            elif seed:
                swept = seed.sweep_iterator() if seed.is_sweep_override() else [seed.value()]
                yield from jobs_over_seeds(config, list(swept))
            else:
                yield from jobs_over_seeds(config, [config.seed])

    def _parse(self, arguments: list[str]) -> dict[str, Override]:
        overrides = OverridesParser.create(config_loader=self.loader).parse_overrides(arguments)
        for each in overrides:
            if each.is_sweep_override() and not each.is_discrete_sweep():
                raise InputError(f"{each.input_line} needs a search, such as hydra/sweeper=optuna.")
        return {each.get_key_element().lstrip("+"): each for each in overrides}


def _values(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    return [f"{override.get_key_element()}={each}" for each in override.sweep_string_iterator()]
