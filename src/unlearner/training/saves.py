"""Save a run's state in one file, without pickle, so that it can be resumed exactly."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from unlearner.data.files import replacing
from unlearner.training.supervisor import Supervisor


@dataclass
class State:
    """Everything that a training step reads and changes."""

    weights: dict[str, Tensor]
    optimiser: torch.optim.Optimizer
    supervisor: Supervisor
    term_weights: dict[str, float]
    step: int = 0

    def save(self, path: Path) -> None:
        tensors = {f"weight/{name}": weight for name, weight in self.weights.items()}
        tensors |= {f"safe/{name}": weight for name, weight in self.supervisor.safe.items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{key}": value for key, value in moments.items()}
        numbers = [self.step, self.term_weights, self.supervisor.snapshot()]
        with replacing(path) as draft:
            on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
            save_file(on_cpu, draft, metadata={"numbers": json.dumps(numbers)})

    @torch.no_grad()
    def restore(self, path: Path) -> None:
        moments: dict[int, dict[str, Any]] = {}
        with safe_open(path, "pt") as file:
            self.step, self.term_weights, snapshot = json.loads(file.metadata()["numbers"])
            vars(self.supervisor).update(snapshot)
            for key in file.keys():  # noqa: SIM118
                kind, _, name = key.partition("/")
                tensor = file.get_tensor(key).clone()
                if kind == "weight":
                    self.weights[name].copy_(tensor)
                elif kind == "safe":
                    self.supervisor.safe[name] = tensor
                else:
                    index, _, moment = name.partition("/")
                    moments.setdefault(int(index), {})[moment] = tensor
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
