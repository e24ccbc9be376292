"""What a model gives to training, to inference and to the report.

A model is a `Method`: a network with its objective, as pure functions of its `Variables`. Subclass `FrameMethod`,
`CodeMethod` or `ClipMethod`, and write `init`, `loss` and `apply`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Scalar

from mocode_jax.batch import Batch, Sampling
from mocode_jax.errors import MocodeError
from mocode_jax.models.chunks import overlapping_chunks, padded
from mocode_jax.ops.collectives import Axis
from mocode_jax.ops.precision import full_precision
from mocode_jax.settings.fields import Section
from mocode_jax.settings.sections import TrainConfig
from mocode_jax.settings.signatures import section_from

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mocode_jax.data.stats import DatasetStats

Tree = dict[str, Any]
Metrics = dict[str, Scalar]
Inputs = Float[np.ndarray, "time channels"]
Valid = Bool[np.ndarray, " time"]


class Variables(NamedTuple):
    params: Tree
    """What gradients train."""
    statistics: Tree
    """What `post_update` changes, such as running averages."""


class Rollout(NamedTuple):
    """A decoder's attention over one recording (Eq. 9 of MotionCode)."""

    lags: Int[np.ndarray, " time"]
    """How far back each frame's top-1 lies; 0 if it has none."""
    received: Float[np.ndarray, " time"]
    """The weight that later frames give each frame."""


class Method(ABC):
    """`loss` and `post_update` see one device's share of the batch. All inputs are normalised."""

    output: ClassVar[Literal["frames", "codes", "clips"]]

    @abstractmethod
    def init(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        """The untrained model, given a sample of the training data."""

    @abstractmethod
    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis
    ) -> tuple[Scalar, tuple[Metrics, Any]]:
        """The loss, metrics to log, and `aux`: whatever `post_update` needs from the forward pass.

        Averaged over devices, the loss and each metric must be those of the global batch.
        """

    def post_update(
        self, variables: Variables, aux: Any, batch: Batch, key: PRNGKeyArray, axis: Axis
    ) -> tuple[Variables, Metrics]:
        """Changes that follow the optimiser's and use no gradient. They must be the same on every device."""
        return variables, {}

    @abstractmethod
    def apply(
        self, variables: Variables, inputs: Float[Array, "batch time channels"], valid: Bool[Array, "batch time"]
    ) -> Array:
        """The representation that probes read, with no noise or augmentation."""

    def figures(self, variables: Variables, inputs: Float[np.ndarray, "batch time channels"]) -> "dict[str, Figure]":
        """Figures for the report, by name, given some examples. They are held out if any are."""
        return {}

    @property
    def engineered(self) -> Callable[..., Any] | None:
        """If the model computes fixed features before it learns anything: that function, as a baseline for probes."""
        return None

    def baseline(self, variables: Variables) -> Callable[..., Any] | None:
        """`engineered`, for a model whose fixed features depend on what `init` found."""
        return self.engineered

    @property
    def stride(self) -> int:
        """How many frames make a token. Above 1, the model's time steps are tokens: see `data.patches`."""
        return 1

    @property
    def sampling(self) -> Sampling:
        return Sampling()

    @property
    def receptive_field(self) -> int | None:
        """How many time steps an output depends on, on either side. None stands for the whole recording."""
        return None

    @property
    def standardizes_by_subject(self) -> bool:
        """Whether batches are to have `subject_inputs`."""
        return False

    @property
    def rollout(self) -> Callable[..., Rollout] | None:
        """If the model has a decoder that attends: from variables, a recording's representation and its mask."""
        return None

    def classify(self, variables: Variables, features: np.ndarray, valid: Valid) -> Int[np.ndarray, " labels"]:
        """For a model with `supervision`: its own head's class for each frame, or one for the whole recording."""
        raise self._lacks("classify")

    def _lacks(self, function: str) -> MocodeError:
        return MocodeError(f"This needs the model's `{function}`, which {type(self).__name__} does not define.")

    @cached_property
    def _compiled_apply(self) -> Callable[..., Array]:
        return jax.jit(full_precision(self.apply))


class ClipMethod(Method):
    """`apply` gives each clip a vector: `[batch, features]`."""

    output = "clips"

    def embed(self, variables: Variables, inputs: Float[Array | np.ndarray, "batch time channels"]) -> Array:
        return self._compiled_apply(variables, inputs, np.ones(inputs.shape[:2], bool))


class FrameMethod(Method):
    """`apply` gives each frame a vector: `[batch, time, width]`. The other functions take one whole recording."""

    output: ClassVar[Literal["frames", "codes"]] = "frames"

    def encode(self, variables: Variables, inputs: Inputs, valid: Valid) -> np.ndarray:
        """`apply` on few shapes, so that it is seldom compiled. With a receptive field, its memory is bounded too."""

        def network(inputs: Inputs, valid: Valid) -> np.ndarray:
            return np.asarray(self._compiled_apply(variables, inputs[None], valid[None]))[0]

        if self.receptive_field:
            return overlapping_chunks(network, inputs, valid, self.receptive_field)
        length = 2 ** len(inputs).bit_length()
        return network(padded(inputs, length), padded(valid, length))[: len(inputs)]


class CodeMethod(FrameMethod):
    """`apply` gives each frame a code: `[batch, time]`. `encode`, `segment` and the report's codes then work.

    Residual codes are `[batch, time, levels]`. A frame's code is then the first, and its vector the sum of all.
    """

    output = "codes"

    @abstractmethod
    def code_vectors(self, variables: Variables) -> Float[Array, "*levels codes width"]:
        """What each code stands for in probes and groups."""

    @property
    def token_levels(self) -> int:
        return 1

    def tokenize(self, variables: Variables, inputs: Inputs, valid: Valid) -> Int[np.ndarray, "time levels"]:
        """The codes of `encode`, followed by any that serve only `decode`."""
        return self.encode(variables, inputs, valid).reshape(len(inputs), -1)

    @property
    def groups_by_subject(self) -> bool:
        """Whether groups are to discount the differences between subjects."""
        return True

    def decode(self, variables: Variables, codes: Int[np.ndarray, "time *levels"]) -> Float[np.ndarray, "time outputs"]:
        """With several `token_levels`, `codes` may have any number of them."""
        raise self._lacks("decode")

    def latents(self, variables: Variables, inputs: Inputs, valid: Valid) -> Float[np.ndarray, "time width"]:
        """The encoder's output, before it is quantised."""
        raise self._lacks("latents")

    def init_cache(self) -> Any:
        """For streaming: the state before a recording."""
        raise self._lacks("init_cache")

    def encode_chunk(self, variables: Variables, cache: Any, inputs: Any, valid: Any) -> tuple[Array, Any]:
        """For streaming: the codes of the next frames, and the state after them."""
        raise self._lacks("encode_chunk")

    def latents_chunk(self, variables: Variables, cache: Any, inputs: Any, valid: Any) -> tuple[Array, Any]:
        """The same for `latents`."""
        raise self._lacks("latents_chunk")


class ModelConfig(Section, frozen=True, kw_only=True):
    """The `[model]` table. A subclass's fields are its keys."""

    clips: ClassVar[bool] = False
    """Whether it learns from whole clips, and not from crops of long recordings."""
    supervision: ClassVar[Literal["", "frames", "recordings"]] = ""
    """Which labels its batches have."""
    name: str = ""

    def build(self, stats: "DatasetStats", train: TrainConfig) -> Method:
        """This is also called inside the compiled step, where `Role.TRACED` settings are JAX's tracers."""
        raise NotImplementedError

    def check(self, train: TrainConfig) -> None:
        """Raise a `ValueError` if the two tables do not go together."""


@cache
def model_config(model: Any) -> type[ModelConfig]:
    """What is registered is a `ModelConfig`, or a `Method` whose own fields are all that it needs."""
    if isinstance(model, type) and issubclass(model, ModelConfig):
        return model
    if not (isinstance(model, type) and issubclass(model, FrameMethod | ClipMethod)):
        raise MocodeError(f"{model!r} is no model. Subclass mc.FrameMethod, mc.CodeMethod or mc.ClipMethod.")
    if model.__abstractmethods__:
        raise MocodeError(f"{model.__name__} must define {', '.join(sorted(model.__abstractmethods__))}.")
    build, check = (lambda self, stats, train: self.call()), (lambda self, train: self.call())
    return section_from(model, ModelConfig, clips=model.output == "clips", build=build, check=check)


def weigh(terms: Metrics, weights: Mapping[str, Any]) -> tuple[Scalar, Metrics]:
    """The weighted sum of a loss's terms, and the terms under the names that they are logged by."""
    loss = jnp.stack([weights[name] * term for name, term in terms.items()]).sum()
    return loss, {f"loss_{name}": term for name, term in terms.items()}
