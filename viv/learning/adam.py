"""Adam for networks so small that the optimiser's own bookkeeping takes a fifth of a step."""

from collections.abc import Callable
from typing import Any

import torch


class LeanAdam(torch.optim.Adam):
    """torch's fused Adam, with the same state and the same numbers. Once a parameter has its
    state, a step goes straight to the kernel."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        groups = [
            (group, [each for each in group["params"] if each.grad is not None])
            for group in self.param_groups
        ]
        if self.defaults["fused"] and all(self.state[p] for _, moving in groups for p in moving):
            with torch.no_grad():
                for group, moving in groups:
                    if moving:
                        self._move(group, moving)
        else:
            super().step()
        return loss

    step.hooked = True  # type: ignore[attr-defined]  # or torch wraps it in its profiler

    def _move(self, group: dict[str, Any], parameters: list[Any]) -> None:
        states = [self.state[each] for each in parameters]
        counts = [state["step"] for state in states]
        torch._foreach_add_(counts, 1)
        kernel = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
        kernel(
            parameters,
            [each.grad for each in parameters],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            counts,
            lr=group["lr"],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            amsgrad=False,
            maximize=False,
        )
