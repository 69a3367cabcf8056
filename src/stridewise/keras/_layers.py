"""The layers. Each calls the front end of Keras's backend."""

import importlib
import math
from typing import Any, ClassVar

import keras
import numpy as np
from numpy.typing import ArrayLike

from ..arguments.elements import layer_footprint
from ..arguments.temperatures import parse_temperature
from ..arguments.windows import check_keeps_shape, element_window, parse_nan_policy
from ..common.checks import PerAxis, Shape, choice, integer, per_axis
from ..common.choices import KerasFormat, NamedPadding, NanPolicy
from ..errors import FailedPreconditionError, InvalidArgumentError
from ._temperatures import FixedTemperature, logarithm, trace_again

Tensor = Any  # of whichever backend is in use
Setting = str | dict[str, object] | object  # what `keras.initializers.get` and the like take

# `.keras` files name a layer by this package and its class, so neither may change.
_registered = keras.saving.register_keras_serializable("stridewise")
_BACKENDS = ("tensorflow", "jax", "torch")
if keras.config.backend() in _BACKENDS:  # now, so that `framework_ops` and loading a SavedModel find it
    _front_end = importlib.import_module(f"stridewise.{keras.config.backend()}")


class _Morphology(keras.layers.Layer):
    rank: ClassVar[int]
    _op: ClassVar[str]
    _spread: ClassVar[float] = 0.01  # the initial heights are drawn from [-_spread, 0]

    def __init__(
        self,
        kernel_size: PerAxis,
        *,
        footprint: ArrayLike | None = None,
        data_format: KerasFormat | None = None,
        dilation_rate: PerAxis = 1,
        nan_policy: NanPolicy = "propagate",
        temperature: float | None = None,
        trainable_temperature: bool = False,
        element_initializer: Setting = None,
        element_regularizer: Setting = None,
        element_constraint: Setting = None,
        **kwargs: object,
    ) -> None:
        if keras.config.backend() not in _BACKENDS:
            raise FailedPreconditionError(
                f"Keras runs on {keras.config.backend()!r}; these layers need one of {', '.join(_BACKENDS)}"
            )
        super().__init__(**kwargs)
        self.kernel_size = per_axis("kernel_size", kernel_size, self.rank)
        self.footprint = None if footprint is None else layer_footprint(footprint, self.kernel_size, None)
        self.dilation_rate = per_axis("dilation_rate", dilation_rate, self.rank)
        data_format = keras.config.image_data_format() if data_format is None else data_format
        self.data_format = choice("data_format", data_format, ("channels_last", "channels_first"))
        self.nan_policy = parse_nan_policy(nan_policy)
        self._temperature = None if temperature is None else parse_temperature(temperature)
        self._fixed_temperature: FixedTemperature | None = None
        self.trainable_temperature = bool(trainable_temperature)
        if trainable_temperature and temperature is None:
            raise InvalidArgumentError(
                "trainable_temperature is true, so temperature must give its start; got None"
            )
        nearly_flat = keras.initializers.RandomUniform(-self._spread, 0.0)
        self.element_initializer = keras.initializers.get(element_initializer or nearly_flat)
        self.element_regularizer = keras.regularizers.get(element_regularizer)
        self.element_constraint = keras.constraints.get(element_constraint)
        self.input_spec = keras.layers.InputSpec(ndim=self.rank + 2)

    @property
    def temperature(self) -> float | None:
        """The current temperature. It may be set at any time; a learned one trains on from that value."""
        if self.trainable_temperature and self.built:
            return math.exp(float(keras.ops.convert_to_numpy(self.log_temperature)))
        return self._temperature

    @temperature.setter
    def temperature(self, value: float | None) -> None:
        previous = self._temperature
        self._temperature = None if value is None else parse_temperature(value)
        if self.trainable_temperature:
            self._temperature = self._temperature or 0.0
            if self.built:
                self.log_temperature.assign(logarithm(self._temperature))
        elif self._fixed_temperature is not None:
            self._fixed_temperature.assign(self._temperature or 0.0)
        elif self.built and self._temperature != previous:  # it was built hard, and so has no variable
            trace_again(self.element)

    @property
    def _channel_axis(self) -> int:
        return 1 if self.data_format == "channels_first" else -1

    def _options(self) -> dict[str, object]:
        spatial = "DHW"[-self.rank :]
        layout = f"NC{spatial}" if self._channel_axis == 1 else f"N{spatial}C"
        return {"rates": self.dilation_rate, "data_format": layout, "nan_policy": self.nan_policy}

    def build(self, input_shape: Shape) -> None:
        if (channels := input_shape[self._channel_axis]) is None:
            raise InvalidArgumentError(f"the input has shape {input_shape}; its channels must be known")
        self.input_spec = keras.layers.InputSpec(ndim=self.rank + 2, axes={self._channel_axis: channels})
        if self.footprint is not None:
            layer_footprint(self.footprint, self.kernel_size, channels)
        self.element = self.add_weight(
            name="element",
            shape=self._element_shape(channels),
            initializer=self.element_initializer,
            regularizer=self.element_regularizer,
            constraint=self.element_constraint,
        )
        if self._temperature is None:
            return
        if not self.trainable_temperature:
            self._fixed_temperature = FixedTemperature(self._temperature, self.compute_dtype)
        else:
            start = keras.initializers.Constant(logarithm(self._temperature))
            self.log_temperature = self.add_weight(
                name="log_temperature", shape=(), initializer=start, autocast=False
            )

    def _element_shape(self, channels: int) -> Shape:
        return (*self.kernel_size, channels)

    def call(self, inputs: Tensor) -> Tensor:
        x = keras.ops.cast(inputs, self.compute_dtype)  # Keras casts only floats; integers could not train
        options = self._options()
        if self.trainable_temperature:
            options["temperature"] = keras.ops.exp(self.log_temperature)
        elif self._fixed_temperature is not None:
            options["temperature"] = keras.ops.convert_to_tensor(self._fixed_temperature.variable)
        elif self.temperature is not None:
            options["temperature"] = self.temperature
        return getattr(_front_end, self._op)(x, self._heights(), **options)

    def _heights(self) -> Tensor:
        """The weight stays finite at absent taps, where weight decay would turn `-inf` into NaN."""
        if self.footprint is None:
            return self.element
        heights = keras.ops.convert_to_tensor(self.element)
        absences = np.where(self.footprint, 0, -np.inf)
        return heights + keras.ops.convert_to_tensor(absences, heights.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = tuple(input_shape)
        options = {"strides": 1, "padding": "SAME", **self._options()}
        names = ("strides", "rates", "padding", "data_format", "nan_policy")
        return element_window(shape, self.kernel_size, *[options[name] for name in names]).output_shape(shape)

    def get_config(self) -> dict[str, object]:
        footprint = {} if self.footprint is None else {"footprint": self.footprint.tolist()}
        return super().get_config() | {
            "kernel_size": self.kernel_size,
            **footprint,
            "data_format": self.data_format,
            "dilation_rate": self.dilation_rate,
            "nan_policy": self.nan_policy,
            "temperature": self._temperature,
            "trainable_temperature": self.trainable_temperature,
            "element_initializer": keras.initializers.serialize(self.element_initializer),
            "element_regularizer": keras.regularizers.serialize(self.element_regularizer),
            "element_constraint": keras.constraints.serialize(self.element_constraint),
        }


class _Strided(_Morphology):
    def __init__(
        self,
        kernel_size: PerAxis,
        *,
        footprint: ArrayLike | None = None,
        strides: PerAxis = 1,
        padding: NamedPadding = "same",
        data_format: KerasFormat | None = None,
        dilation_rate: PerAxis = 1,
        nan_policy: NanPolicy = "propagate",
        temperature: float | None = None,
        trainable_temperature: bool = False,
        element_initializer: Setting = None,
        element_regularizer: Setting = None,
        element_constraint: Setting = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            kernel_size,
            footprint=footprint,
            data_format=data_format,
            dilation_rate=dilation_rate,
            nan_policy=nan_policy,
            temperature=temperature,
            trainable_temperature=trainable_temperature,
            element_initializer=element_initializer,
            element_regularizer=element_regularizer,
            element_constraint=element_constraint,
            **kwargs,
        )
        self.strides = per_axis("strides", strides, self.rank)
        self.padding = choice(
            "padding", padding.lower() if isinstance(padding, str) else padding, ("same", "valid")
        )
        check_keeps_shape(self.nan_policy, self.strides, self.padding.upper())

    def _options(self) -> dict[str, object]:
        return super()._options() | {"strides": self.strides, "padding": self.padding}

    def get_config(self) -> dict[str, object]:
        return super().get_config() | {"strides": self.strides, "padding": self.padding}


class _MaxPlusConv(_Strided):
    _op = "max_plus_conv"
    _spread = 0.25

    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        *,
        strides: PerAxis = 1,
        padding: NamedPadding = "same",
        data_format: KerasFormat | None = None,
        dilation_rate: PerAxis = 1,
        nan_policy: NanPolicy = "propagate",
        element_initializer: Setting = None,
        element_regularizer: Setting = None,
        element_constraint: Setting = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            kernel_size,
            footprint=None,
            strides=strides,
            padding=padding,
            data_format=data_format,
            dilation_rate=dilation_rate,
            nan_policy=choice("nan_policy", nan_policy, ("propagate", "omit")),
            temperature=None,
            trainable_temperature=False,
            element_initializer=element_initializer,
            element_regularizer=element_regularizer,
            element_constraint=element_constraint,
            **kwargs,
        )
        self.filters = integer("filters", filters, least=1)

    @property
    def temperature(self) -> None:
        return None

    @temperature.setter
    def temperature(self, value: float | None) -> None:
        if value is not None:
            raise InvalidArgumentError(
                f"temperature must be None for a layer that mixes channels; got {value}"
            )

    def _element_shape(self, channels: int) -> Shape:
        return (*self.kernel_size, channels, self.filters)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = list(super().compute_output_shape(input_shape))
        shape[self._channel_axis] = self.filters
        return tuple(shape)

    def get_config(self) -> dict[str, object]:
        config = super().get_config()
        del config["temperature"], config["trainable_temperature"]
        return config | {"filters": self.filters}


@_registered
class Dilation1D(_Strided):
    """A 1-D dilation by a learnable element. See `Dilation2D`."""

    rank = 1
    _op = "dilation"


@_registered
class Dilation2D(_Strided):
    """Grayscale dilation of each channel by a learnable element: the maximum of `x + element` in each window.

    The weight `element` is `[*kernel_size, channels]`. It starts nearly flat, since a tap learns only where
    it wins; that suits inputs with a range of about 1.

    Args:
        kernel_size: An integer, or one for each spatial axis.
        footprint: Bools of shape `kernel_size`, then optionally channels: the taps that take part.
        strides: The steps between windows, in the form of `kernel_size`.
        padding: `"same"` or `"valid"`. Padding never wins.
        data_format: `"channels_last"` or `"channels_first"`; by default `keras.config.image_data_format()`.
        dilation_rate: The steps between taps, in the form of `kernel_size`.
        nan_policy: `"propagate"`, `"omit"` or `"keep"`, as for `stridewise.dilation`.
        temperature: A number above 0 makes the maximum soft, so that every tap learns. The attribute of
            that name may be set at any time, also to 0.
        trainable_temperature: Learn the temperature from that initial value, as the weight `log_temperature`.
        element_initializer: A Keras initializer, or its name.
        element_regularizer: A Keras regularizer, or its name.
        element_constraint: A Keras constraint, or its name.
        **kwargs: Those of `keras.layers.Layer`, such as `name` and `dtype`.

    Raises:
        InvalidArgumentError: For a size below 1, an unknown option, or an unknown number of channels.

    Examples:
        >>> Dilation2D(5, strides=2)(keras.Input((8, 8, 3))).shape
        (None, 4, 4, 3)
    """

    rank = 2
    _op = "dilation"


@_registered
class Dilation3D(_Strided):
    """A 3-D dilation by a learnable element. See `Dilation2D`."""

    rank = 3
    _op = "dilation"


@_registered
class Erosion1D(_Strided):
    """A 1-D erosion by a learnable element. See `Dilation2D`."""

    rank = 1
    _op = "erosion"


@_registered
class Erosion2D(_Strided):
    """A 2-D erosion by a learnable element. See `Dilation2D`."""

    rank = 2
    _op = "erosion"


@_registered
class Erosion3D(_Strided):
    """A 3-D erosion by a learnable element. See `Dilation2D`."""

    rank = 3
    _op = "erosion"


@_registered
class Opening1D(_Morphology):
    """A 1-D opening by a learnable element. See `Dilation2D`; it has no `strides` or `padding`."""

    rank = 1
    _op = "opening"


@_registered
class Opening2D(_Morphology):
    """A 2-D opening by a learnable element. See `Dilation2D`; it has no `strides` or `padding`."""

    rank = 2
    _op = "opening"


@_registered
class Opening3D(_Morphology):
    """A 3-D opening by a learnable element. See `Dilation2D`; it has no `strides` or `padding`."""

    rank = 3
    _op = "opening"


@_registered
class Closing1D(_Morphology):
    """A 1-D closing by a learnable element. See `Dilation2D`; it has no `strides` or `padding`."""

    rank = 1
    _op = "closing"


@_registered
class Closing2D(_Morphology):
    """A 2-D closing by a learnable element. See `Dilation2D`; it has no `strides` or `padding`."""

    rank = 2
    _op = "closing"


@_registered
class Closing3D(_Morphology):
    """A 3-D closing by a learnable element. See `Dilation2D`; it has no `strides` or `padding`."""

    rank = 3
    _op = "closing"


@_registered
class MaxPlusConv1D(_MaxPlusConv):
    """A 1-D dilation that mixes channels. See `MaxPlusConv2D`."""

    rank = 1


@_registered
class MaxPlusConv2D(_MaxPlusConv):
    """A dilation that mixes channels: each output is the maximum of `x + element` over taps and channels.

    The weight `element` is `[*kernel_size, channels, filters]`, and starts between -0.25 and 0.

    Args:
        filters: The result's channels.
        kernel_size: An integer, or one for each spatial axis. A size of 1 is the tropical dense layer.
        **kwargs: The options of `Dilation2D`, except the footprint, the temperature and `nan_policy="keep"`.

    Examples:
        >>> MaxPlusConv2D(6, 3)(keras.Input((8, 8, 3))).shape
        (None, 8, 8, 6)
    """

    rank = 2


@_registered
class MaxPlusConv3D(_MaxPlusConv):
    """A 3-D dilation that mixes channels. See `MaxPlusConv2D`."""

    rank = 3
