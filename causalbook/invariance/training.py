"""The one training loop, which on its own is empirical risk minimisation."""

import inspect
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.backends import cudnn

from causalbook._stored import learners
from causalbook._support.checks import check_choice, check_count, check_number
from causalbook._support.pickling import packed, unpacked
from causalbook._support.validation import one_a_row, validate_data, whole_or_nothing
from causalbook.invariance import layers, penalties

_MAX_ENVIRONMENTS = 1000
_LARGEST = 10  # of an input that counts as of order one
_ROWS_AT_A_TIME = 4096


class Batch(NamedTuple):
    """One step's examples after the forward pass, ordered by environment.

    ``logits`` has one number an example for two classes, and otherwise one for each class.

    Parameters
    ----------
    features, logits
        The last hidden layer, of shape (examples, width), and the output.
    labels, environment
        Each example's class and environment, numbered from 0.
    sizes
        The number of examples from each environment.
    """

    features: Tensor
    logits: Tensor
    labels: Tensor
    environment: Tensor
    sizes: list[int]

    def by_environment(self) -> tuple[penalties.Tensors, penalties.Tensors]:
        return self.logits.split(self.sizes), self.labels.split(self.sizes)


def _column_scaling(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What to subtract from each column and divide it by, so that all are of order one.

    A column that already is, such as an indicator or a pixel from 0 to 1, is left as it is.
    """
    low, high = X.min(0), X.max(0)
    size = np.maximum(-low, high)
    is_fine = (low == 0) & (high <= 1) | (size <= _LARGEST) & (high - low >= 1 / _LARGEST)
    centre, spread = np.zeros(X.shape[1]), np.ones(X.shape[1])
    odd = X[:, ~is_fine].astype(float)
    centre[~is_fine], spread[~is_fine] = odd.mean(0), odd.std(0)
    return centre, np.where(spread > 0, spread, 1)


@contextmanager
def _seeded(seed: int, kind: str) -> Iterator[None]:
    """Make training on this kind of device repeatable, and leave the user's generators be."""
    devices = range(0 if kind == "cpu" else torch.get_device_module(kind).device_count())
    with (
        torch.random.fork_rng(devices, device_type=kind),
        threadpool_limits(1),
        ExitStack() as undo,
    ):
        undo.callback(setattr, cudnn, "deterministic", cudnn.deterministic)
        cudnn.deterministic = True
        (torch.manual_seed if devices else torch.default_generator.manual_seed)(seed)
        yield


def _codes(name: str, values: ArrayLike, n: int) -> tuple[np.ndarray, np.ndarray]:
    codes, levels = pd.factorize(one_a_row(name, values, n), sort=True)
    return codes, np.asarray(levels)


@dataclass(eq=False, repr=False)
class ERM(ClassifierMixin, BaseEstimator):
    """A small network that lowers the mean of the environments' log losses.

    Every other method is this class with a penalty. Training has two phases: ``warm_up_steps``
    on ``batch_size`` examples an environment, with the penalty's weight at most 1; then, with a
    fresh Adam, ``penalty_steps`` at its full weight and with the loss divided by that weight.
    A column that is not of order one is standardised first.

    Parameters
    ----------
    penalty_weight
        λ. ERM has no penalty, and ignores it.
    architecture
        ``"fc"``, or ``"conv"`` for X of shape (examples, channels, height, width).
    width
        Units in each hidden layer.
    l2
        Weight of the sum of the squared parameters.
    warm_up_steps, penalty_steps
        The steps of each phase.
    learning_rate, penalty_learning_rate
        Adam's step size in each.
    batch_size, penalty_batch_size
        Examples an environment in each. In the second, ``None`` takes them all, since the penalties
        compare environments and small batches would drown the difference.
    seed
        Seeds the starting weights and the batches.
    device
        Any torch device, such as ``"cuda"``.
    backbone
        Your own torch module from a batch of rows of X to their features, in place of
        ``architecture``. A copy is trained; a layer with ``requires_grad`` off stays as it is, and
        so do its batch statistics.
    """

    #: The settings to tune over, when a subclass is put into the book's comparison.
    grid: ClassVar[dict[str, list[Any]]] = {"penalty_weight": [1e2, 1e4, 1e5]}

    penalty_weight: float = 1e4
    _: KW_ONLY
    architecture: str = "fc"
    width: int = 32
    l2: float = 1e-3
    warm_up_steps: int = 600
    batch_size: int = 256
    learning_rate: float = 1e-3
    penalty_steps: int = 100
    penalty_batch_size: int | None = None
    penalty_learning_rate: float = 3e-3
    seed: int = 0
    device: str = "cpu"
    backbone: nn.Module | None = None

    def _helpers(self, labels: Tensor, environment: Tensor) -> dict[str, nn.Module]:
        """Any networks that a method trains beside the classifier."""
        return {}

    def loss_terms(self, batch: Batch) -> tuple[Tensor | float, Tensor | float]:
        """The hook for a new method: its penalty, which λ multiplies, and any further loss."""
        return 0.0, 0.0

    def __init_subclass__(cls, **options: Any) -> None:
        if hasattr(cls, "_terms"):  # it would never be called, and the class would train as ERM
            raise TypeError(f"{cls.__name__} defines _terms. Rename that hook to loss_terms.")
        super().__init_subclass__(**options)

    @property
    def _is_penalised(self) -> bool:
        return type(self).loss_terms is not ERM.loss_terms

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with those that a subclass passes on through ``**settings``."""
        found = super().get_params(deep)
        for owner in type(self).__mro__:
            if "__init__" in vars(owner):
                parameters = [*inspect.signature(vars(owner)["__init__"]).parameters.values()][1:]
                named = [p.name for p in parameters if p.kind != p.VAR_KEYWORD]
                found |= {name: getattr(self, name) for name in named}
                if len(named) == len(parameters):
                    break
        return found

    def _check_settings(self, shape: tuple[int, ...]) -> None:
        check_choice("architecture", self.architecture, ("fc", "conv"))
        if self.architecture == "conv" and len(shape) != 3:
            raise ValueError('"conv" needs X of shape (examples, channels, height, width).')
        for name in ("penalty_weight", "l2", "learning_rate", "penalty_learning_rate"):
            check_number(name, getattr(self, name))
        check_count("width", self.width)
        check_count("batch_size", self.batch_size)
        check_count("warm_up_steps", self.warm_up_steps, 0)
        check_count("penalty_steps", self.penalty_steps, 0)
        if not isinstance(self.backbone, nn.Module | None):
            raise TypeError(f"backbone must be a torch module, not {self.backbone!r}.")
        if self.penalty_batch_size is not None:
            check_count("penalty_batch_size", self.penalty_batch_size)

    def _validate(self, X: ArrayLike, y: Any = "no_validation", reset: bool = False) -> Any:
        return validate_data(self, X, y, reset=reset, allow_nd=True, dtype=[np.float64, np.float32])

    def _as_tensor(self, X: np.ndarray) -> Tensor:
        centre, spread = self._scaling
        if np.any(centre) or np.any(spread != 1):
            X = (X - centre) / spread
        return torch.from_numpy(np.require(X, np.float32, ["C", "W"])).flatten(1).to(self.device)

    def _body(self) -> nn.Module:
        if self.backbone is not None:
            return nn.Sequential(
                nn.Unflatten(1, self.input_shape_), deepcopy(self.backbone), nn.Flatten()
            )
        if self.architecture == "conv":
            return layers.ConvThenLinear(self.input_shape_, self.width)
        return layers.TwoLayers(math.prod(self.input_shape_), self.width)

    def fit(self, X: ArrayLike, y: ArrayLike, environment: ArrayLike | None = None) -> Self:
        """Train on numeric ``X`` and classes ``y``; ``environment`` labels each row's origin."""
        with whole_or_nothing(self):
            return self._fit(X, y, environment)

    def _fit(self, X: ArrayLike, y: ArrayLike, environment: ArrayLike | None) -> Self:
        inputs, targets = self._validate(X, y, reset=True)
        self._check_settings(inputs.shape[1:])
        n = len(inputs)
        labels, classes = _codes("y", targets, n)
        if len(classes) > 2:  # any two values are classes, even 0.5 and 1.5
            check_classification_targets(targets)
        environment = np.zeros(n) if environment is None else environment
        groups, names = _codes("environment", environment, n)
        if len(classes) < 2:
            raise ValueError("y holds only one class.")
        fewest = 2 if self._is_penalised else 1
        check_count("the number of environments", len(names), fewest, _MAX_ENVIRONMENTS)
        self.classes_, self.environments_, self.input_shape_ = classes, names, inputs.shape[1:]
        if inputs.ndim == 2:
            self._scaling: Any = _column_scaling(inputs)
        else:  # an image is scaled as a whole, and not at all for a network that has its own needs
            size = max(-inputs.min(), inputs.max())
            self._scaling = 0.0, size if size > _LARGEST and self.backbone is None else 1.0

        order = np.argsort(groups, kind="stable")
        rest = labels[order].astype(np.float32), groups[order]
        data = [self._as_tensor(inputs[order] if len(names) > 1 else inputs)]
        data += [torch.from_numpy(array).to(self.device) for array in rest]
        with _seeded(int(self.seed), torch.device(self.device).type):
            body = self._body().to(self.device)
            with torch.no_grad():
                self.n_hidden_ = body.eval()(data[0][:1]).shape[1]
            parts = {"body": body, "head": layers.linear(self.n_hidden_, self._n_outputs)}
            self.network_ = nn.ModuleDict(parts | self._helpers(*data[1:])).to(self.device).train()
            for module in body.modules() if self.backbone is not None else ():
                # A frozen layer must not learn batch statistics either.
                weights = [*module.parameters()] or [*body.parameters()]
                module.training = any(each.requires_grad for each in weights)
            weight = self.penalty_weight if self._is_penalised else 0
            warm_up = self._batches(data, self.warm_up_steps, self.batch_size)
            self._descend(warm_up, min(weight, 1), self.learning_rate)
            penalised = self._batches(data, self.penalty_steps, self.penalty_batch_size)
            self._descend(penalised, weight, self.penalty_learning_rate)
            self.network_.eval()
        return self

    @property
    def _n_outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _batches(self, data: list[Tensor], steps: int, size: int | None) -> Iterator[Batch]:
        inputs, labels, environment = data
        sizes = environment.bincount().tolist()
        starts = np.cumsum([0, *sizes[:-1]])
        is_one_batch = steps and size is None and self.backbone is None
        everything = layers.compress(inputs) if is_one_batch else inputs
        for _ in range(steps):
            if size is None:
                x, rest = everything, (labels, environment, sizes)
            else:
                spans = zip(starts, sizes, strict=True)
                rows = torch.cat([start + torch.randint(count, (size,)) for start, count in spans])
                rows = rows.to(self.device)
                x = inputs.index_select(0, rows)
                rest = (labels[rows], environment[rows], [size] * len(sizes))
            features = self.network_["body"](x)
            yield Batch(features, self.network_["head"](features).squeeze(1), *rest)

    def _descend(self, batches: Iterator[Batch], weight: float, rate: float) -> None:
        scale = max(weight, 1)
        optimiser = torch.optim.Adam(
            self.network_.parameters(), rate, weight_decay=2 * self.l2 / scale, fused=True
        )
        for batch in batches:
            penalty, other_loss = self.loss_terms(batch)
            risk = penalties.risks(*batch.by_environment()).mean()
            optimiser.zero_grad()
            ((risk + other_loss + weight * penalty) / scale).backward()
            optimiser.step()

    def _features(self, X: ArrayLike) -> Tensor:
        check_is_fitted(self)
        inputs = self._validate(X)
        if inputs.shape[1:] != self.input_shape_:
            raise ValueError(
                f"Rows of X have the shape {inputs.shape[1:]}, not {self.input_shape_}."
            )
        chunks = self._as_tensor(inputs).split(_ROWS_AT_A_TIME)
        with torch.no_grad():
            return torch.cat([self.network_["body"](chunk) for chunk in chunks])

    def features(self, X: ArrayLike) -> np.ndarray:
        """The network's last hidden layer, a row an example."""
        return self._features(X).cpu().numpy()

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of ``classes_``. No environment is needed."""
        features = self._features(X)
        with torch.no_grad():
            logits = self.network_["head"](features).squeeze(1).cpu().double()
        return penalties.log_chances(logits).exp().numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted class."""
        predicted = self.predict_proba(X).argmax(1)
        return self.classes_[predicted]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "network_" in state:
            state["network_"] = packed(dict(self.network_), layers.PARTS)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(learners.network(state))
        if "network_" in state:
            self.network_ = nn.ModuleDict(unpacked(dict(state["network_"]), layers.PARTS)).eval()
