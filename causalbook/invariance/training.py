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
from causalbook.invariance import inputs, layers, penalties

_MAX_ENVIRONMENTS = 1000  # an arbitrary limit; each adds a batch to every step
_ROWS_AT_A_TIME = 4096  # when predicting, to bound the memory; an arbitrary size
_BINARY = 2  # classes
_IMAGE_AXES = 3  # channels, height and width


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
        """The logits and the labels, each cut into one tensor for each environment."""
        return self.logits.split(self.sizes), self.labels.split(self.sizes)


class _Examples(NamedTuple):
    """Examples before the forward pass, ordered by environment. See :class:`Batch`."""

    rows: Any  # a tensor (examples, inputs), or its sparse form
    labels: Tensor
    environment: Tensor
    sizes: list[int]

    def sample(self, size: int) -> Self:
        """``size`` examples from each environment, drawn with replacement."""
        drawn = []
        start = 0
        for count in self.sizes:
            drawn.append(start + torch.randint(count, (size,)))
            start += count
        places = torch.cat(drawn).to(self.rows.device)
        rows = self.rows.index_select(0, places)
        sizes = [size for _ in self.sizes]
        return type(self)(rows, self.labels[places], self.environment[places], sizes)


@contextmanager
def _seeded(seed: int, kind: str) -> Iterator[None]:
    """Make training on this kind of device repeatable, and leave the user's generators be."""
    n_devices = 0 if kind == "cpu" else torch.get_device_module(kind).device_count()
    with (
        torch.random.fork_rng(range(n_devices), device_type=kind),
        threadpool_limits(1),
        ExitStack() as undo,
    ):
        undo.callback(setattr, cudnn, "deterministic", cudnn.deterministic)
        cudnn.deterministic = True
        if n_devices:
            torch.manual_seed(seed)  # every device's generator
        else:
            torch.default_generator.manual_seed(seed)  # the CPU's alone
        yield


def _codes(name: str, values: ArrayLike, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Each of ``n`` values as its place among the sorted distinct values, and those values."""
    codes, levels = pd.factorize(one_a_row(name, values, n), sort=True)
    return codes, np.asarray(levels)


def _hold_frozen_layers(body: nn.Module) -> None:
    """Put each layer that learns no weight in evaluation mode, so it learns no batch statistics.

    A layer with no weights of its own, such as dropout, is frozen only if the whole body is.
    """
    for module in body.modules():
        weights = list(module.parameters())
        if not weights:
            weights = list(body.parameters())
        module.training = any(weight.requires_grad for weight in weights)


@dataclass(eq=False, repr=False)
class ERM(ClassifierMixin, BaseEstimator):
    """A small network that lowers the mean of the environments' log losses.

    Every other method is this class with a penalty. Training has two phases: ``warm_up_steps``
    on ``batch_size`` examples an environment, with the penalty's weight at most 1; then, with a
    fresh Adam, ``penalty_steps`` at its full weight and with the loss divided by that weight.
    Unless there is a ``backbone``, a column that is not of order one is standardised first.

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
        so do its batch statistics. It gets X's values and shape as you gave them, so standardise
        them yourself if it needs that. Floats come in its own precision. Integers and booleans keep
        their type; if it refuses that, they come as 64-bit integers, or else as floats.
    """

    #: The settings to tune over, when a subclass is put into the book's comparison.
    grid: ClassVar[dict[str, list[Any]]] = {"penalty_weight": [1e2, 1e4, 1e5]}

    # Zeng et al. give no settings. These were found by trial on tuning seeds.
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
        """Refuse a subclass that overrides the hook under another name that it once had."""
        if hasattr(cls, "_terms"):  # it would never be called, and the class would train as ERM
            raise TypeError(f"{cls.__name__} defines _terms. Rename that hook to loss_terms.")
        super().__init_subclass__(**options)

    @property
    def _is_penalised(self) -> bool:
        """Whether this class has a penalty, which is to say a ``loss_terms`` of its own."""
        return type(self).loss_terms is not ERM.loss_terms

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with those that a subclass passes on through ``**settings``."""
        found = super().get_params(deep)
        for owner in type(self).__mro__:
            if "__init__" not in vars(owner):
                continue
            _self, *parameters = inspect.signature(vars(owner)["__init__"]).parameters.values()
            named = [each.name for each in parameters if each.kind != each.VAR_KEYWORD]
            found |= {name: getattr(self, name) for name in named}
            passes_settings_on = len(named) < len(parameters)
            if not passes_settings_on:
                break
        return found

    def _check_settings(self, shape: tuple[int, ...]) -> None:
        """Refuse a setting that is out of range, or that does not suit rows of this shape."""
        check_choice("architecture", self.architecture, ("fc", "conv"))
        if self.architecture == "conv" and len(shape) != _IMAGE_AXES:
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

    def _validate(
        self, X: ArrayLike, y: Any = "no_validation", reset: bool = False, keep_type: bool = False
    ) -> Any:
        """X, with y if it is given, as checked arrays. X becomes floats unless ``keep_type``."""
        dtype = inputs.own_types(X) if keep_type else inputs.FLOATS
        return validate_data(self, X, y, reset=reset, allow_nd=True, dtype=dtype)

    @property
    def _takes_rows_as_given(self) -> bool:
        """True after a fit with a backbone. A stored model that has a scaling keeps it."""
        return self._scaling is None

    def _as_tensor(self, X: np.ndarray, body: nn.Module) -> Tensor:
        """X as the ``body`` takes it: on the device, and with each example flattened."""
        if self._scaling is None:
            return inputs.as_given(X, body, self.device)
        return inputs.scaled(X, self._scaling, self.device)

    def _hidden(self, body: nn.Module, rows: Any) -> Tensor:
        """The features T(X), in the single precision of the layers that read them."""
        if self._takes_rows_as_given:
            rows = rows.clone()  # a backbone may work in place, and these may be the user's own
        return body(rows).float()

    def _body(self) -> nn.Module:
        """A fresh network from flattened examples to their features."""
        if self.backbone is not None:
            restore_shape = nn.Unflatten(1, self.input_shape_)
            return nn.Sequential(restore_shape, deepcopy(self.backbone), nn.Flatten())
        if self.architecture == "conv":
            return layers.ConvThenLinear(self.input_shape_, self.width)
        return layers.TwoLayers(math.prod(self.input_shape_), self.width)

    def fit(self, X: ArrayLike, y: ArrayLike, environment: ArrayLike | None = None) -> Self:
        """Train on numeric ``X`` and classes ``y``; ``environment`` labels each row's origin."""
        with whole_or_nothing(self):
            has_backbone = self.backbone is not None
            rows, targets = self._validate(X, y, keep_type=has_backbone, reset=True)
            self.input_shape_ = rows.shape[1:]
            self._check_settings(self.input_shape_)
            labels = self._number_classes(targets)
            groups = self._number_environments(environment, len(rows))
            self._scaling = None if has_backbone else inputs.scaling_for(rows)

            with _seeded(int(self.seed), torch.device(self.device).type):
                body = self._body().to(self.device).eval()
                examples = self._examples(rows, labels, groups, body)
                self._assemble(body, examples)
                self._train(examples)
        return self

    def _number_classes(self, y: np.ndarray) -> np.ndarray:
        """Set ``classes_``, and return each example's place in it."""
        labels, self.classes_ = _codes("y", y, len(y))
        if len(self.classes_) < _BINARY:
            raise ValueError("y holds only one class.")
        if len(self.classes_) > _BINARY:  # any two values are classes, even 0.5 and 1.5
            check_classification_targets(y)
        return labels

    def _number_environments(self, environment: ArrayLike | None, n: int) -> np.ndarray:
        """Set ``environments_``, and return each of the ``n`` examples' place in it."""
        if environment is None:
            environment = np.zeros(n)
        groups, self.environments_ = _codes("environment", environment, n)
        fewest = 2 if self._is_penalised else 1
        found = len(self.environments_)
        check_count("the number of environments", found, fewest, _MAX_ENVIRONMENTS)
        return groups

    def _examples(
        self, X: np.ndarray, labels: np.ndarray, groups: np.ndarray, body: nn.Module
    ) -> _Examples:
        """The training set on the device, sorted by environment."""
        if len(self.environments_) > 1:  # one is sorted already, and X may be large to copy
            order = np.argsort(groups, kind="stable")
            X = X[order]
            labels = labels[order]
            groups = groups[order]
        return _Examples(
            rows=self._as_tensor(X, body),
            labels=torch.tensor(labels, dtype=torch.float32, device=self.device),
            environment=torch.tensor(groups, device=self.device),
            sizes=np.bincount(groups).tolist(),
        )

    @property
    def _n_outputs(self) -> int:
        """The logits of one example: one for two classes, and otherwise one for each."""
        return 1 if len(self.classes_) == _BINARY else len(self.classes_)

    def _assemble(self, body: nn.Module, examples: _Examples) -> None:
        """Make ``network_``, ready to train: the body T, a linear head G, and any helpers."""
        with torch.no_grad():
            self.n_hidden_ = self._hidden(body, examples.rows[:1]).shape[1]
        head = layers.linear(self.n_hidden_, self._n_outputs)
        helpers = self._helpers(examples.labels, examples.environment)
        self.network_ = nn.ModuleDict({"body": body, "head": head} | helpers)
        self.network_.to(self.device).train()
        if self.backbone is not None:
            _hold_frozen_layers(body)

    def _train(self, examples: _Examples) -> None:
        """The two phases: a warm-up with λ at most 1, and then the penalty at its full weight."""
        weight = self.penalty_weight if self._is_penalised else 0
        warm_up = self._batches(examples, self.warm_up_steps, self.batch_size)
        self._descend(warm_up, min(weight, 1), self.learning_rate)
        penalised = self._batches(examples, self.penalty_steps, self.penalty_batch_size)
        self._descend(penalised, weight, self.penalty_learning_rate)
        self.network_.eval()

    def _batches(self, examples: _Examples, steps: int, size: int | None) -> Iterator[Batch]:
        """A forward pass for each step, on ``size`` examples an environment, or on them all."""
        if size is None and steps > 0 and self.backbone is None:
            examples = examples._replace(rows=layers.compress(examples.rows))
        for _ in range(steps):
            drawn = examples if size is None else examples.sample(size)
            features = self._hidden(self.network_["body"], drawn.rows)
            logits = self.network_["head"](features).squeeze(1)
            yield Batch(features, logits, drawn.labels, drawn.environment, drawn.sizes)

    def _descend(self, batches: Iterator[Batch], weight: float, rate: float) -> None:
        """Take one step of a fresh Adam on each batch. With λ for the ``weight``, it lowers

            (mean of the environments' risks + other loss + λ · penalty + l2 · ‖θ‖²) / max(λ, 1).

        The last term's gradient, 2 · l2 · θ, is what Adam calls weight decay.
        """
        scale = max(weight, 1)
        optimiser = torch.optim.Adam(
            self.network_.parameters(), rate, weight_decay=2 * self.l2 / scale, fused=True
        )
        for batch in batches:
            penalty, other_loss = self.loss_terms(batch)
            risk = penalties.risks(*batch.by_environment()).mean()
            loss = (risk + other_loss + weight * penalty) / scale
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    def _features(self, X: ArrayLike) -> Tensor:
        """T(X) for new rows, on the device, after the checks that every prediction needs."""
        check_is_fitted(self)
        rows = self._validate(X, keep_type=self._takes_rows_as_given)
        if rows.shape[1:] != self.input_shape_:
            raise ValueError(f"Rows of X have the shape {rows.shape[1:]}, not {self.input_shape_}.")
        body = self.network_["body"]
        chunks = self._as_tensor(rows, body).split(_ROWS_AT_A_TIME)
        with torch.no_grad():
            return torch.cat([self._hidden(body, chunk) for chunk in chunks])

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
        """The state to pickle, with our own networks as plain containers."""
        state = dict(super().__getstate__())
        if "network_" in state:
            state["network_"] = packed(dict(self.network_), layers.PARTS)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle of this format or an earlier one."""
        super().__setstate__(learners.network(state))
        if "network_" in state:
            parts = unpacked(dict(state["network_"]), layers.PARTS)
            self.network_ = nn.ModuleDict(parts).eval()
