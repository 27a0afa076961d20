"""The state of a training run. It is saved in one file, without pickle, and resumes exactly."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from unlearner.core.files import replacing
from unlearner.models.distributed import Ranks, divided_like, on_leaders_cpu
from unlearner.training.stopping import EarlyStopping


@dataclass
class TrainingState:
    """Everything that a training step reads and changes. Sharded tensors are saved in full."""

    weights: dict[str, Tensor]
    optimiser: torch.optim.Optimizer
    stopping: EarlyStopping
    term_weights: dict[str, float]
    ranks: Ranks
    step: int = 0
    memo: dict[str, float] = field(default_factory=dict)
    """The numbers that the update rule needs in its next step."""

    def save(self, path: Path) -> None:
        tensors = {f"weight/{name}": weight for name, weight in self.weights.items()}
        tensors |= {f"safe/{name}": weight for name, weight in self.stopping.safe.items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{key}": value for key, value in moments.items()}
        numbers = [self.step, self.term_weights, self.memo, self.stopping.snapshot()]
        on_cpu = on_leaders_cpu(tensors, self.ranks)

        def write() -> None:
            with replacing(path) as draft:
                save_file(on_cpu, draft, metadata={"numbers": json.dumps(numbers)})

        self.ranks.on_leader(write)

    @torch.no_grad()
    def restore(self, path: Path) -> None:
        moments: dict[int, dict[str, Any]] = {}
        in_order = list(self.weights.values())
        with safe_open(path, "pt") as file:
            numbers = json.loads(file.metadata()["numbers"])
            self.step, self.term_weights, self.memo, snapshot = numbers
            vars(self.stopping).update(snapshot)
            for key in file.keys():  # noqa: SIM118
                kind, _, name = key.partition("/")
                tensor = file.get_tensor(key).clone()
                if kind == "weight":
                    self.weights[name].copy_(divided_like(tensor, self.weights[name]))
                elif kind == "safe":
                    self.stopping.safe[name] = divided_like(tensor, self.weights[name]).cpu()
                else:
                    index, _, moment = name.partition("/")
                    share = divided_like(tensor, in_order[int(index)])
                    moments.setdefault(int(index), {})[moment] = share
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
