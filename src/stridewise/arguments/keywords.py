"""The keywords that the overloads of a pool, a dilation and an erosion have in common, for type checkers."""

from typing import Generic, TypedDict, TypeVar

from ..common.checks import PaddingLike, PerAxis
from ..common.choices import DataFormat, NanPolicy

Temperature = TypeVar("Temperature")


class _WindowKeywords(TypedDict, Generic[Temperature], total=False):
    rates: PerAxis
    padding: PaddingLike
    data_format: DataFormat | None
    nan_policy: NanPolicy
    temperature: Temperature | None


class PoolKeywords(_WindowKeywords[Temperature], total=False):
    strides: PerAxis | None


class ElementKeywords(_WindowKeywords[Temperature], total=False):
    strides: PerAxis
