"""Transformer attention in NumPy: kernel regression with the dot-product kernel."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from .._utils.validation import check_count, refuse_masked
from ._performer import orthogonal_features, performer
from ._softmax import Operands, exact_attention

__all__ = ["performer_attention", "scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    *,
    attn_mask: ArrayLike | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    top_k: int | None = None,
) -> NDArray[Any]:
    """Return ``softmax(scale * query @ key.T + attn_mask) @ value``, exactly.

    It works in tiles on all cores, so memory is linear in the length.

    Parameters
    ----------
    query : array-like of shape (..., n_queries, size)
        Leading axes, such as batch and head, broadcast between the three arrays.
    key : array-like of shape (..., n_keys, size)
    value : array-like of shape (..., n_keys, value_size)
    attn_mask : array-like that broadcasts to (..., n_queries, n_keys), default=None
        Booleans, True where a key takes part; or floats, added to the logits. A
        query with every key masked gives zeros.
    is_causal : bool, default=False
        Query i sees keys 0 to i only. It can be combined with a mask.
    scale : float, default=None
        The factor on the dot products. None is ``1 / sqrt(size)``.
    top_k : int, default=None
        Keep only each query's k largest logits. Ties share the places left.

    Returns
    -------
    output : ndarray of shape (..., n_queries, value_size)
        float32 if the arrays are; otherwise float64.

    Examples
    --------
    >>> from sklearn_nw.attention import scaled_dot_product_attention
    >>> scaled_dot_product_attention([[0], [0]], [[1], [2]], [[2], [4]], is_causal=True)
    array([[2.],
           [3.]])
    """
    operands = _read_operands(query, key, value)
    mask = None if attn_mask is None else _read_mask(attn_mask, operands)
    top_k = None if top_k is None else check_count("top_k", top_k)
    return _finite(
        exact_attention(
            operands, _read_scale(scale, operands), mask, bool(is_causal), top_k
        )
    )


def performer_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    *,
    n_features: int = 256,
    is_causal: bool = False,
    scale: float | None = None,
    random_state: Any = None,
) -> NDArray[Any]:
    """Approximate attention in time linear in the length.

    It uses positive orthogonal random features. Its error falls with ``n_features``
    and grows quickly with the size of the logits: see the measured figures.

    Parameters
    ----------
    query, key, value : array-like
        As in :func:`scaled_dot_product_attention`.
    n_features : int, default=256
        The number of random features.
    is_causal : bool, default=False
        Query i sees keys 0 to i only.
    scale : float, default=None
        The factor on the dot products. None is ``1 / sqrt(size)``.
    random_state : int, RandomState or None, default=None
        Seeds the features, which all batches and heads share.

    Returns
    -------
    output : ndarray of shape (..., n_queries, value_size)
    """
    operands, count = (
        _read_operands(query, key, value),
        check_count("n_features", n_features),
    )
    features = orthogonal_features(
        count, operands.key.shape[-1], check_random_state(random_state)
    )
    features = features.astype(operands.key.dtype)
    return _finite(
        performer(operands, _read_scale(scale, operands), features, bool(is_causal))
    )


_NAMES = ("query", "key", "value")


def _plain_array(name: str, data: ArrayLike) -> NDArray[Any]:
    refuse_masked(name, data)
    # PyTorch's causal biases are tensors whose cells were never set.
    kind = type(data).__name__
    if hasattr(data, "__torch_function__") and kind not in ("Tensor", "Parameter"):
        raise ValueError(
            f"{name} is a {kind}, whose cells may not be what it stands for. Give a "
            "plain array, such as np.tri(L, S, S - L, dtype=bool) for a causal mask."
        )
    return np.asarray(data)


def _read_operands(*given: ArrayLike) -> Operands:
    """Check query, key and value, and broadcast them in one float type."""
    query, key, value = arrays = [_plain_array(*pair) for pair in zip(_NAMES, given)]
    for name, array in zip(_NAMES, arrays):
        if array.ndim < 2 or array.dtype.kind not in "biuf":
            raise ValueError(
                f"{name} must hold real numbers, with shape (..., length, size); got "
                f"{array.dtype} with shape {array.shape}."
            )
        if not np.isfinite(array).all():
            raise ValueError(
                f"{name} contains NaN or infinity. Use attn_mask to hide keys."
            )
    shapes = f"got query {query.shape}, key {key.shape} and value {value.shape}."
    if query.shape[-1] != key.shape[-1] or not key.shape[-1]:
        raise ValueError(
            f"query and key must have the same, non-empty last axis; {shapes}"
        )
    if key.shape[-2] != value.shape[-2]:
        raise ValueError(f"key and value must have the same length; {shapes}")
    try:
        leading = np.broadcast_shapes(*(array.shape[:-2] for array in arrays))
    except ValueError:
        raise ValueError(f"The leading axes must broadcast; {shapes}") from None
    dtype = (
        np.float32
        if np.result_type(*arrays) in (np.float16, np.float32)
        else np.float64
    )
    return Operands(
        *(
            np.broadcast_to(np.asarray(a, dtype), (*leading, *a.shape[-2:]))
            for a in arrays
        )
    )


def _read_mask(attn_mask: ArrayLike, operands: Operands) -> NDArray[Any]:
    mask = _plain_array("attn_mask", attn_mask)
    shape = (*operands.query.shape[:-1], operands.key.shape[-2])
    if mask.dtype.kind not in "bf" or not mask.max(initial=0) < np.inf:
        raise ValueError(
            "attn_mask must hold booleans, or floats other than NaN and +inf. For a "
            "mask of 0 and 1 use astype(bool)."
        )
    try:
        return np.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(
            f"attn_mask has shape {mask.shape}; it must broadcast to {shape}."
        ) from None


def _read_scale(scale: Any, operands: Operands) -> float:
    if scale is None:
        return operands.key.shape[-1] ** -0.5
    if not (isinstance(scale, Real) and np.isfinite(float(scale))):
        raise ValueError(f"scale must be a finite number or None; got {scale!r}.")
    return float(scale)


def _finite(output: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(output).all():
        raise ValueError(
            f"Attention overflowed {output.dtype}. Scale query, key or value down."
        )
    return output
