"""Max pooling and its derivatives."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import exactly, gradient_for, numbers
from ..arguments.tensorflow import pooling_from_attrs
from ..common.checks import Indices, check_shape, choice
from ..common.choices import ImageFormat, NamedPadding, NanPolicy, PoolPadding, Ties, VolumeFormat
from ..common.dtypes import native
from ..engine.numpy.gradients import PreparedGradient, Winners, tied_gradient
from ..engine.numpy.prepared import Call, prepare_for_shape
from ..engine.recipes import recipe_for
from ..geometry.windows import Geometry, Window
from ..runtime.caches import memoised


@memoised
def _pool(rank: int, *attrs: object, shape: tuple[int, ...], dtype: np.dtype) -> Call:
    """The prepared pool. `attrs` are those of `pooling_from_attrs`, from `ksize` on."""
    window = pooling_from_attrs(rank, shape, *attrs)
    return prepare_for_shape(recipe_for("max_pool", window), None, shape, dtype)


@memoised
def _gradient(rank: int, *attrs: object, shape: tuple[int, ...], dtype: np.dtype) -> PreparedGradient:
    return PreparedGradient(pooling_from_attrs(rank, shape, *attrs).resolve(shape), None, dtype)


def _check_pooled(orig_output: ArrayLike, geometry: Geometry) -> None:
    shape = numbers("orig_output", orig_output).shape
    check_shape("orig_output", shape, geometry.output_shape, "the output's")


def _checked_grad(x: np.ndarray, orig_output: ArrayLike, grad: ArrayLike, geometry: Geometry) -> np.ndarray:
    _check_pooled(orig_output, geometry)
    return gradient_for(x, "grad", grad, geometry.output_shape)


def _gather_at_winners(
    x: np.ndarray, orig_output: ArrayLike, grad: ArrayLike, window: Window, out: np.ndarray | None
) -> np.ndarray:
    _check_pooled(orig_output, window.resolve(x.shape))
    return Winners(x, None, window).gather(gradient_for(x, "grad", grad, x.shape, "the input's"), out=out)


def MaxPool(
    *,
    input: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: PoolPadding,
    explicit_paddings: Indices | None = (),
    data_format: ImageFormat = "NHWC",
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The maximum of each window of a batch of images.

    Args:
        input: `[batch, height, width, channels]`, of any number type.
        ksize: The window, with an entry for each axis of `input`. It must be 1 on the batch and the channels.
        strides: The steps between windows, in the same form.
        padding: `"SAME"`, `"VALID"` or `"EXPLICIT"`. Padding never wins.
        explicit_paddings: With `"EXPLICIT"`, the amounts before and after each axis, in one flat list.
        data_format: `"NHWC"` or `"NCHW"`. It also orders the three lists.
        nan_policy: By default NaN is skipped, as in TensorFlow. See `stridewise.dilation` for the others.
        out: Receives the result.
        name: Changes nothing.

    Raises:
        InvalidArgumentError: For a wrong rank or length, a window that does not fit, or an unknown option.

    Examples:
        >>> x = np.array([[1.0, 5], [0, 3]])[None, :, :, None]
        >>> window = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "VALID"}
        >>> MaxPool(input=x, **window).item()
        5.0
    """
    x = numbers("input", input)
    amounts = () if explicit_paddings is None else explicit_paddings
    call = _pool(2, ksize, strides, padding, data_format, amounts, nan_policy, shape=x.shape, dtype=x.dtype)
    return call(x, out)


def MaxPoolGrad(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: PoolPadding,
    explicit_paddings: Indices | None = (),
    data_format: ImageFormat = "NHWC",
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `MaxPool`, which goes to each window's first maximum.

    `orig_input` is the pool's input, and gives the result its shape. `orig_output` and `grad` have the shape
    of the pool's result. The values of `orig_output` are not read. The other arguments and the errors are
    those of `MaxPool`.

    Examples:
        >>> x = np.array([[1.0, 5], [0, 3]])[None, :, :, None]
        >>> window = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "VALID"}
        >>> y = MaxPool(input=x, **window)
        >>> MaxPoolGrad(orig_input=x, orig_output=y, grad=np.ones_like(y), **window).squeeze()
        array([[0., 1.],
               [0., 0.]])
    """
    x = numbers("orig_input", orig_input)
    amounts = () if explicit_paddings is None else explicit_paddings
    call = _gradient(
        2, ksize, strides, padding, data_format, amounts, nan_policy, shape=x.shape, dtype=x.dtype
    )
    return call(x, _checked_grad(x, orig_output, grad, call.geometry), out)


def MaxPoolGradGrad(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    data_format: ImageFormat = "NHWC",
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """For each window, the entry of `grad` at its first maximum.

    `grad` has the shape of `orig_input`. The other arguments and the errors are those of `MaxPoolGrad`.

    Examples:
        >>> x = np.array([[1.0, 5], [0, 3]])[None, :, :, None]
        >>> window = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "VALID"}
        >>> y = MaxPool(input=x, **window)
        >>> MaxPoolGradGrad(orig_input=x, orig_output=y, grad=-x, **window).item()
        -5.0
    """
    x = numbers("orig_input", orig_input)
    window = pooling_from_attrs(2, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    return _gather_at_winners(x, orig_output, grad, window, out)


def MaxPoolV2(
    *,
    input: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    data_format: ImageFormat = "NHWC",
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """`MaxPool`, with "SAME" or "VALID" padding. In a graph, its `ksize` and `strides` are tensors."""
    x = numbers("input", input)
    call = _pool(2, ksize, strides, padding, data_format, None, nan_policy, shape=x.shape, dtype=x.dtype)
    return call(x, out)


def MaxPoolGradV2(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    data_format: ImageFormat = "NHWC",
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `MaxPoolV2`. See `MaxPoolGrad`."""
    x = numbers("orig_input", orig_input)
    call = _gradient(2, ksize, strides, padding, data_format, None, nan_policy, shape=x.shape, dtype=x.dtype)
    return call(x, _checked_grad(x, orig_output, grad, call.geometry), out)


def MaxPoolGradGradV2(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    data_format: ImageFormat = "NHWC",
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The second derivative of `MaxPoolV2`. See `MaxPoolGradGrad`."""
    x = numbers("orig_input", orig_input)
    window = pooling_from_attrs(2, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    return _gather_at_winners(x, orig_output, grad, window, out)


def MaxPool3D(
    *,
    input: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    data_format: VolumeFormat = "NDHWC",
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """3-D max pooling.

    As `MaxPool`, for `[batch, depth, height, width, channels]` or `"NCDHW"`, with no explicit padding.

    Examples:
        >>> x = np.array([[1.0, 5], [0, 3]])[None, None, :, :, None]
        >>> window = {"ksize": [1, 1, 2, 2, 1], "strides": [1] * 5, "padding": "VALID"}
        >>> MaxPool3D(input=x, **window).item()
        5.0
    """
    x = numbers("input", input)
    call = _pool(3, ksize, strides, padding, data_format, None, nan_policy, shape=x.shape, dtype=x.dtype)
    return call(x, out)


def MaxPool3DGrad(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    data_format: VolumeFormat = "NDHWC",
    nan_policy: NanPolicy = "omit",
    ties: Ties = "first",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `MaxPool3D`, which goes to each window's first maximum.

    `orig_input` is the pool's input, and gives the result its shape. `orig_output` and `grad` have the shape
    of the pool's result. Unlike TensorFlow, it reads the values of `orig_output` only with `ties="all"`: the
    gradient then goes to every input that equals them. The other arguments and the errors are those of
    `MaxPool3D`.

    Examples:
        >>> x = np.array([[1.0, 5], [0, 3]])[None, None, :, :, None]
        >>> window = {"ksize": [1, 1, 2, 2, 1], "strides": [1] * 5, "padding": "VALID"}
        >>> y = MaxPool3D(input=x, **window)
        >>> MaxPool3DGrad(orig_input=x, orig_output=y, grad=np.ones_like(y), **window).squeeze()
        array([[0., 1.],
               [0., 0.]])
    """
    x = numbers("orig_input", orig_input)
    call = _gradient(3, ksize, strides, padding, data_format, None, nan_policy, shape=x.shape, dtype=x.dtype)
    grad = _checked_grad(x, orig_output, grad, call.geometry)
    if choice("ties", ties, ("first", "all")) == "all":
        pooled = exactly("orig_output", orig_output, native(x.dtype))
        return tied_gradient(x, pooled, grad, call.geometry, out)
    return call(x, grad, out)


def MaxPool3DGradGrad(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    data_format: VolumeFormat = "NDHWC",
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The second derivative of `MaxPool3D`. See `MaxPoolGradGrad`."""
    x = numbers("orig_input", orig_input)
    window = pooling_from_attrs(3, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    return _gather_at_winners(x, orig_output, grad, window, out)
